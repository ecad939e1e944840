"""The bot's processes on Dask workers, as the coordinator sees them."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from orchestrator.bots.dask.link import Link, Lost
from orchestrator.bots.protocol import BotError, HostLost
from orchestrator.errors import BadInput
from orchestrator.serial import to_json
from orchestrator.transcript import Reply, Session
from orchestrator.workers.process import despite_cancellation
from orchestrator.workers.worker import IMPORT_SECONDS

# Longer than a worker's own limits, so that only one that has frozen meets them.
START_SECONDS = 3 * IMPORT_SECONDS + 30
CLOSE_SECONDS = 15
NONE_LEFT = "No Dask worker is left."


class Crew:
    def __init__(self, links: Sequence[Link]) -> None:
        self._links = links
        self._seats = count(1)

    @property
    def alive(self) -> list[Link]:
        return [link for link in self._links if link.is_alive]

    async def start(self, variables: Mapping[str, str]) -> "RemoteSpeaker":
        """On the least busy worker; on another if that one dies, as no conversation has begun."""
        while self.alive:
            link = min(self.alive, key=lambda link: len(link.seats))
            speaker = RemoteSpeaker(self, link, next(self._seats))
            with suppress(Lost):
                await speaker.start(variables)
                return speaker
        raise BotError(NONE_LEFT, fatal=True)


class RemoteSpeaker:
    def __init__(self, crew: Crew, link: Link, seat: int) -> None:
        self._crew = crew
        self._link = link
        self._seat = seat
        self._was_usable = False
        self._output = ""
        link.seats.add(seat)

    @property
    def usable(self) -> bool:
        return self._was_usable and self._link.is_alive

    def output(self) -> str:
        return self._output

    async def start(self, variables: Mapping[str, str]) -> None:
        try:
            await self._ask(START_SECONDS, "start", variables)
        except (BadInput, BotError):
            await self.close()
            raise

    async def begin(self) -> None:
        self._output = ""
        await self._converse(START_SECONDS, "begin")

    async def say(self, message: str, session: Session) -> Reply:
        plain = Session(**json.loads(to_json(session)))
        reply: Reply = await self._converse(None, "say", message, plain)
        return reply

    async def end(self) -> None:
        await self._converse(CLOSE_SECONDS, "end")

    async def close(self) -> None:
        self._was_usable = False
        if self._seat in self._link.seats:
            self._link.seats.remove(self._seat)
            await despite_cancellation(self._end())

    async def _end(self) -> None:
        with suppress(Lost):
            self._output = (await self._link.ask(CLOSE_SECONDS, "close", self._seat)).output

    async def _converse(self, seconds: float | None, what: str, *arguments: Any) -> Any:
        try:
            return await self._ask(seconds, what, *arguments)
        except BadInput as error:
            raise BotError(str(error)) from None
        except Lost:
            problem = (
                f"the Dask worker at {self._link.address} was lost; there is no second attempt"
            )
            if self._crew.alive:
                raise HostLost(problem) from None
            raise HostLost(f"{problem}. {NONE_LEFT}", fatal=True) from None

    async def _ask(self, seconds: float | None, what: str, *arguments: Any) -> Any:
        try:
            answer = await self._link.ask(seconds, what, self._seat, *arguments)
        except asyncio.CancelledError:
            await self.close()  # or it would go on calling the model
            raise
        self._was_usable, self._output = answer.usable, answer.output
        if answer.error:
            raise answer.error
        return answer.value
