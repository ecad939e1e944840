"""A bot that is processes of its own, wherever they are started."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from orchestrator.bots.protocol import Bot, Conversation, HostLost
from orchestrator.bots.seats import Seats
from orchestrator.bots.stage import Stage
from orchestrator.gateway.tab import Tab
from orchestrator.transcript import Session
from orchestrator.workers.pool import Member


class Speaker(Member, Conversation, Protocol):
    """One of the bot's processes."""

    async def begin(self) -> None:
        """Forgets the conversation before."""

    async def end(self) -> None:
        """Raises BotError if the conversation's replies turn out not to be trustworthy."""


# Given a process's whole environment. Raises BadInput if the bot cannot start.
Start = Callable[[Mapping[str, str]], Awaitable[Speaker]]


class Program(Protocol):
    def opened(self) -> AbstractAsyncContextManager[Start]: ...


@asynccontextmanager
async def open_program_bot(stage: Stage, program: Program) -> AsyncIterator[Bot]:
    async with program.opened() as start, Seats(stage, start) as seats:
        yield ProgramBot(seats)


@dataclass(frozen=True, slots=True)
class ProgramBot:
    seats: Seats[Speaker]

    @asynccontextmanager
    async def conversation(
        self, session: Session, tab: Tab, env: Mapping[str, str]
    ) -> AsyncIterator[Conversation]:
        try:
            async with self.seats.take(tab, env) as speaker:
                await speaker.begin()
                yield speaker
                await speaker.end()
        except HostLost:
            # The call that it dropped would read as an outage, which --resume attempts again.
            tab.faults[:] = [fault for fault in tab.faults if fault.kind != "provider"]
            raise
