"""The one connection to a Dask worker. It is never made again, and no request is sent twice."""

import asyncio
import pickle
from contextlib import suppress
from itertools import count
from typing import Any, Self

from distributed.comm.core import connect

from orchestrator.bots.dask.cluster import CONNECT_SECONDS
from orchestrator.bots.dask.host import HANDLER, Answer


class Lost(Exception):
    """The worker died, or gave no answer in time."""


class Link:
    def __init__(self, address: str, comm: Any) -> None:
        self.address = address
        self.seats: set[int] = set()
        self.is_alive = True
        self._comm = comm
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[bytes | None]] = {}
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, address: str, security: Any) -> Self:
        secured = security.get_connection_args("client")
        comm = await connect(address, CONNECT_SECONDS, **secured)  # type: ignore[no-untyped-call]
        await comm.write({"op": HANDLER, "reply": False})
        return cls(address, comm)

    async def ask(self, seconds: float | None, what: str, seat: int, *arguments: Any) -> Answer:
        """A worker that takes longer than `seconds` is given up for the rest of the run."""
        number, request = next(self._numbers), pickle.dumps((what, seat, arguments))
        waiting = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(seconds):
                await self._comm.write({"number": number, "request": request})
                if received := await waiting:
                    answer: Answer = pickle.loads(received)
                    return answer
        except OSError:  # a TimeoutError is one
            self._drop()
        finally:
            del self._waiting[number]
        raise Lost(self.address)

    async def close(self, seconds: float) -> None:
        with suppress(Lost):
            await self.ask(seconds, "leave", 0)
        self._drop()
        await self._reading

    async def _read(self) -> None:
        try:
            with suppress(OSError):
                while True:
                    message = await self._comm.read()
                    waiting = self._waiting.get(message["number"])
                    if waiting and not waiting.done():
                        waiting.set_result(message["answer"])
        finally:
            self._drop()

    def _drop(self) -> None:
        self.is_alive = False
        self._comm.abort()
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_result(None)
