"""Where an HTTP bot's conversation takes place: on a server of its own, or on a shared one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
)
from dataclasses import dataclass
from functools import partial

from orchestrator.bots.http.server import Server, is_listening, local_address
from orchestrator.bots.protocol import BotError
from orchestrator.bots.seats import Seats
from orchestrator.bots.stage import Stage
from orchestrator.config.bot import HttpSettings
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.gateway.tab import Tab


@dataclass(frozen=True, slots=True)
class Host:
    server: Server | None  # None when it is not ours
    is_shared: bool
    # Around each request: a shared server's calls are a tab's only while that tab is waiting.
    serving: Callable[[], AbstractContextManager[None]] = nullcontext


Hosts = Callable[[Tab, Mapping[str, str]], AbstractAsyncContextManager[Host]]


def open_hosts(stage: Stage, http: HttpSettings) -> AbstractAsyncContextManager[Hosts]:
    return (
        _own(stage, http, http.start) if http.start and http.takes_a_port else _shared(stage, http)
    )


@asynccontextmanager
async def _own(stage: Stage, http: HttpSettings, command: str) -> AsyncIterator[Hosts]:
    @asynccontextmanager
    async def host(tab: Tab, env: Mapping[str, str]) -> AsyncIterator[Host]:
        async with seats.take(tab, env) as server:
            server.process.forget_output()
            yield Host(server, is_shared=False)

    async with Seats(stage, partial(Server.start, stage, http, command)) as seats:
        yield host


@asynccontextmanager
async def _shared(stage: Stage, http: HttpSettings) -> AsyncIterator[Hosts]:
    line = stage.gateway.line(stage.project.settings.gateway.token)
    environment = line.environment(stage.environment)
    server: Server | None = None
    starting = asyncio.Lock()

    async def keep_running() -> None:
        nonlocal server
        async with starting:
            if http.start and not (server and server.usable):
                if server:
                    await server.close()
                server = await Server.start(stage, http, http.start, environment)

    @asynccontextmanager
    async def host(tab: Tab, env: Mapping[str, str]) -> AsyncIterator[Host]:
        try:
            await keep_running()
        except BadInput as error:
            raise BotError(stage.gateway.redact(str(error)), fatal=True) from None
        yield Host(server, True, partial(line.serving, tab))
        await stage.gateway.drain(tab)

    address = None if http.start else local_address(http.url, environment)
    if address and not await is_listening(address):
        fix = "Start the bot's server, or set bot.http.start to the command that does."
        raise BadInput(Diagnostic(f"nothing is listening on {address[0]}:{address[1]}", fix=fix))
    try:
        await keep_running()
        yield host
    finally:
        if server:
            await server.close()
