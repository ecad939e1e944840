"""A bot's processes, each with its own line to the gateway and one conversation at a time.

That is what ties a model call to its scenario, from whatever thread or child process it comes.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from orchestrator.bots.protocol import BotError
from orchestrator.bots.stage import Stage
from orchestrator.errors import BadInput
from orchestrator.gateway.line import Line
from orchestrator.gateway.tab import Tab
from orchestrator.workers.pool import Member, Pool
from orchestrator.workers.process import despite_cancellation
from orchestrator.workers.worker import BrokenImport

M = TypeVar("M", bound=Member)


@dataclass(frozen=True)
class Seat(Generic[M]):
    occupant: M
    line: Line

    @property
    def usable(self) -> bool:
        return self.occupant.usable

    async def close(self) -> None:
        await self.occupant.close()


class Seats(Generic[M]):
    """`start` is given a process's whole environment, and raises BadInput if it cannot start."""

    def __init__(self, stage: Stage, start: Callable[[Mapping[str, str]], Awaitable[M]]) -> None:
        self._stage = stage
        self._start = start
        self._pool = Pool(lambda: self._new({}), stage.parallel)
        self._has_started = False

    async def __aenter__(self) -> Self:
        """Proves that the bot can start, and keeps that process for the first conversation."""
        try:
            async with self._pool.borrow():
                pass
        except BadInput as error:
            if isinstance(error, BrokenImport) or not self._stage.awaits_environment:
                raise
        except BotError as error:  # there is nowhere left to start it
            raise BadInput(str(error)) from None
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await despite_cancellation(self._pool.close())

    @asynccontextmanager
    async def take(self, tab: Tab, env: Mapping[str, str]) -> AsyncIterator[M]:
        """With `env`, a process of its own, since a bot may read its variables only once."""
        async with AsyncExitStack() as stack:
            try:
                if env:
                    seat = await self._new(env)
                    stack.push_async_callback(seat.close)
                else:
                    seat = await stack.enter_async_context(self._pool.borrow())
            except BadInput as error:
                message = self._stage.gateway.redact(str(error))
                raise BotError(message, fatal=not self._has_started) from None
            stack.enter_context(seat.line.serving(tab))
            try:
                yield seat.occupant
            except Exception:
                await self._stage.gateway.drain(tab)
                raise
            await self._stage.gateway.drain(tab)

    async def _new(self, env: Mapping[str, str]) -> Seat[M]:
        line = self._stage.gateway.line()
        occupant = await self._start(line.environment({**self._stage.environment, **env}))
        self._has_started = True
        return Seat(occupant, line)
