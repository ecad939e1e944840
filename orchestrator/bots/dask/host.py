"""What runs on a Dask worker: the bot's processes, for as long as one connection is open.

It is a handler of the worker's and no task, so the scheduler has nothing to re-run or to steal.
"""

import asyncio
import hashlib
import os
import pickle
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.bots.program import Program, Speaker, Start
from orchestrator.bots.protocol import BotError
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.transcript import Reply, Session
from orchestrator.workers.place import Place

HANDLER = "orchestrator_host"
REACH_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Brief:
    program: Program
    place: Place
    gateway: str  # its URL
    sources: Mapping[str, str | None]  # what `hashes` must give here too


@dataclass(frozen=True, slots=True)
class Answer:
    value: Any = None
    error: BadInput | BotError | None = None
    usable: bool = False  # the process that was asked, as is `output`
    output: str = ""


def release() -> str:
    return version("scenario-orchestrator")


def hashes(root: Path, names: Iterable[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = dict.fromkeys(names)
    for name in found:
        with suppress(OSError), (root / name).open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def install(dask_worker: Any) -> str:
    dask_worker.handlers[HANDLER] = _serve
    return release()


async def _serve(comm: Any) -> None:
    host = Host()
    answering: set[asyncio.Task[None]] = set()

    async def answer(number: int, request: bytes) -> None:
        given = await host.answer(request)
        with suppress(OSError):
            await comm.write({"number": number, "answer": given})

    try:
        with suppress(OSError):
            while True:
                task = asyncio.create_task(answer(**await comm.read()))
                answering.add(task)
                task.add_done_callback(answering.discard)
    finally:
        comm.abort()
        for task in answering:
            task.cancel()
        await asyncio.gather(*answering, return_exceptions=True)
        await host.leave(0)


class Host:
    """Each request names a method, and the seat (one process of the bot) that it is about."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._speakers: dict[int, Speaker] = {}
        self._environments: dict[int, Mapping[str, str]] = {}
        self._served: set[int] = set()
        self._busy: dict[int, asyncio.Task[Any] | None] = {}
        self._start: Start
        self._place: Place

    async def answer(self, request: bytes) -> bytes:
        try:
            return pickle.dumps(await self._answer(*pickle.loads(request)))
        except Exception as error:  # with no answer, the coordinator would wait for its time-out
            return pickle.dumps(Answer(error=BotError(f"the Dask worker raised {error!r}")))

    async def _answer(self, what: str, seat: int, arguments: tuple[Any, ...]) -> Answer:
        value = error = None
        if what == "close" and (busy := self._busy.get(seat)):
            busy.cancel()
            await asyncio.wait([busy])
        speaker = self._speakers.get(seat)
        self._busy[seat] = asyncio.current_task()
        try:
            value = await getattr(self, what)(seat, *arguments)
        except (BadInput, BotError) as raised:
            error = raised
        finally:
            self._busy.pop(seat, None)
        if speaker := self._speakers.get(seat, speaker):
            return Answer(value, error, speaker.usable, speaker.output())
        return Answer(value, error)

    async def prepare(self, _: int, brief: Brief) -> None:
        await asyncio.to_thread(_check_checkout, brief)
        await _check_reach(brief.gateway)
        self._place = brief.place
        self._start = await self._stack.enter_async_context(brief.program.opened())

    async def start(self, seat: int, variables: Mapping[str, str]) -> None:
        self._environments[seat] = {**self._place.activated(os.environ), **variables}
        self._speakers[seat] = await self._start(self._environments[seat])

    async def begin(self, seat: int) -> None:
        # The coordinator cannot know of a process that ended while it was idle.
        if seat in self._served and not self._speakers[seat].usable:
            await self._speakers[seat].close()
            self._speakers[seat] = await self._start(self._environments[seat])
        self._served.add(seat)
        await self._speakers[seat].begin()

    async def say(self, seat: int, message: str, session: Session) -> Reply:
        return await self._speakers[seat].say(message, session)

    async def end(self, seat: int) -> None:
        await self._speakers[seat].end()

    async def close(self, seat: int) -> None:
        self._environments.pop(seat, None)
        if speaker := self._speakers.pop(seat, None):
            await speaker.close()

    async def leave(self, _: int) -> None:
        await asyncio.gather(*map(self.close, list(self._speakers)))
        await self._stack.aclose()


def _check_checkout(brief: Brief) -> None:
    """A verdict on some other version of the bot would be no verdict on this one."""
    fix = "Give each worker this checkout and the bot's interpreter, at the same paths."
    for path in (brief.place.cwd, brief.place.interpreter):
        if not path.exists():
            raise BadInput(Diagnostic(f"it has no {path}", fix=fix))
    for name, found in hashes(brief.place.root, brief.sources).items():
        if found != brief.sources[name]:
            raise BadInput(Diagnostic(f"its {name} is not the same as this machine's", fix=fix))


async def _check_reach(gateway: str) -> None:
    url = urlsplit(gateway)
    try:
        async with asyncio.timeout(REACH_SECONDS):
            _, writer = await asyncio.open_connection(url.hostname, url.port)
    except OSError:
        fix = "Give --gateway-host an address that it can reach; gateway.port fixes the port."
        raise BadInput(Diagnostic(f"it cannot reach the gateway at {gateway}", fix=fix)) from None
    writer.close()
