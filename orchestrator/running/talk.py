"""One conversation with the bot, turn by turn. It knows nothing of scripts or checks."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from orchestrator.bots.protocol import BotError, Conversation
from orchestrator.checks.actions import coerce
from orchestrator.corpus.scenario import PageAction, Setting
from orchestrator.gateway.tab import Tab
from orchestrator.running.rig import Rig
from orchestrator.transcript import Reply, Session, Turn


class Talk:
    """`turns` and `output` stay readable after an error, as evidence."""

    def __init__(self, rig: Rig, setting: Setting, tab: Tab) -> None:
        self.turns: list[Turn] = []
        self.output = ""
        self.tab = tab
        self.session = Session(
            id=uuid.uuid4().hex,
            history=setting.history,
            context=setting.context,
            intent=setting.intent,
            page=setting.page,
            actions=tuple(action.offer for action in setting.actions),
        )
        self._rig = rig
        self._actions = setting.actions
        self._conversation: Conversation

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Talk"]:
        assert self._rig.bot is not None
        with self._rig.catalog.for_one_scenario() as env:
            async with self._rig.bot.conversation(self.session, self.tab, env) as conversation:
                self._conversation = conversation
                try:
                    yield self
                finally:
                    self.output = conversation.output()

    async def say(self, message: str) -> Reply:
        """Raises BotError or CallFailed. A fault that the bot swallowed is left on the tab."""
        tab = self.tab
        number = tab.turn = len(self.turns) + 1
        self._rig.watch.before_turn(tab)
        self.turns.append(Turn(number, message, None))
        reply, seconds = await self._within_time(message)
        offered = self._offered(reply)
        if reply.action and offered:
            reply = replace(reply, action=coerce(reply.action, offered.offer))
        recorded_ms = sum(
            c.provider_ms for c in tab.calls if c.reused and (c.turn, c.role) == (number, "bot")
        )
        self.turns[-1] = Turn(number, message, reply, round(seconds * 1000 + recorded_ms, 1))
        self._remember(message, reply, offered)
        self._rig.watch.after_turn(tab, reply)
        return reply

    async def _within_time(self, message: str) -> tuple[Reply, float]:
        limit = self._rig.project.settings.timeout
        start = time.monotonic() - self.tab.waited

        def elapsed() -> float:
            return max(time.monotonic() - self.tab.waited - start, 0)

        answer = asyncio.ensure_future(self._conversation.say(message, self.session))
        try:
            while not answer.done() and elapsed() < limit:
                await asyncio.wait([answer], timeout=max(limit - elapsed(), 0.02))
            if answer.done():
                return answer.result(), elapsed()
            self.tab.overdue = True
            raise BotError(f"timed out: no reply within {limit:g} s (`timeout` in the config)")
        finally:
            if answer.cancel():
                await asyncio.gather(answer, return_exceptions=True)

    def _offered(self, reply: Reply) -> PageAction | None:
        proposed = reply.action.name if reply.action else None
        return next((action for action in self._actions if action.name == proposed), None)

    def _remember(self, message: str, reply: Reply, offered: PageAction | None) -> None:
        said, confirmed = reply.text, None
        if action := reply.action:
            result = offered.mock if offered else "done"
            confirmed = {"name": action.name, "input": dict(action.input), "result": result}
            said = f"{said}\n[{action.name} was confirmed. Result: {result}]".lstrip()
        history = (
            *self.session.history,
            {"role": "user", "content": message},
            {"role": "assistant", "content": said},
        )
        self.session = replace(self.session, history=history, action_result=confirmed)
