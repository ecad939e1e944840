"""A bot that is a Python function."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from orchestrator.bots.protocol import Bot, BotError, Conversation
from orchestrator.bots.replies import read_reply
from orchestrator.bots.seats import Seats
from orchestrator.bots.stage import Stage
from orchestrator.gateway.tab import Tab
from orchestrator.transcript import Reply, Session
from orchestrator.workers.nursery import Nursery
from orchestrator.workers.worker import FunctionError, Overwritten, Worker


@asynccontextmanager
async def open_python_bot(stage: Stage, target: str) -> AsyncIterator[Bot]:
    async with python_seats(stage, [target]) as seats:
        yield PythonBot(target, seats)


@asynccontextmanager
async def python_seats(stage: Stage, targets: Sequence[str]) -> AsyncIterator[Seats[Worker]]:
    """Workers that have imported `targets`, and must leave the gateway's variables as they are."""
    ours = stage.gateway.line().environment({}) if stage.project.settings.bot.metered else ()
    guarded = [name for name in ours if name.upper() != "NO_PROXY"]
    async with (
        Nursery(stage.place, targets, guarded) as nursery,
        Seats(stage, nursery.start) as seats,
    ):
        yield seats


async def work(worker: Worker, who: str, what: str, /, **arguments: Any) -> Any:
    """The worker's answer, or a BotError about `who`. The turn's time-out is the only one."""
    try:
        return await worker.do(what, None, **arguments)
    except Overwritten as error:
        raise BotError(f"{who} {error}", fatal=True) from None
    except FunctionError as error:
        raise BotError(f"{who} {'raised' if worker.usable else 'stopped:'} {error}") from None


@dataclass(frozen=True, slots=True)
class PythonBot:
    target: str
    seats: Seats[Worker]

    @asynccontextmanager
    async def conversation(
        self, session: Session, tab: Tab, env: Mapping[str, str]
    ) -> AsyncIterator[Conversation]:
        async with self.seats.take(tab, env) as worker:
            worker.process.forget_output()
            yield PythonConversation(self.target, worker)


@dataclass(slots=True)
class PythonConversation:
    target: str
    worker: Worker
    has_begun: bool = False

    async def say(self, message: str, session: Session) -> Reply:
        turn = {"message": message, "session": session, "first": not self.has_begun}
        self.has_begun = True
        return read_reply(await work(self.worker, "the bot", "say", target=self.target, **turn))

    def output(self) -> str:
        return self.worker.process.output()
