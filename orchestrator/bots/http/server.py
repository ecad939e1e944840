"""A bot's server that we start, wait for and stop."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from orchestrator.bots.protocol import BotError
from orchestrator.bots.stage import Stage
from orchestrator.bots.templates import fill_text
from orchestrator.bots.web import LOOPBACK_NAMES, Web, build_request
from orchestrator.config.bot import HttpSettings, RequestSettings
from orchestrator.config.placeholders import PLACEHOLDER
from orchestrator.errors import BadInput
from orchestrator.workers.process import Process, ProcessFailed

GRACE_SECONDS = 2
POLL_SECONDS = 0.05

Address = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Server:
    process: Process
    port: int  # the one that we chose, for a bot whose `url` asks for it

    @classmethod
    async def start(
        cls, stage: Stage, http: HttpSettings, command: str, environment: Mapping[str, str]
    ) -> Self:
        port = _free_port()
        address = local_address(http.url.replace("{port}", str(port)), environment)
        if address is None and http.ready is None:
            raise BadInput("bot.http.start needs `ready`, as `url` is not an address on 127.0.0.1")
        if address and await is_listening(address):
            raise BadInput(
                f"port {address[1]} is in use, so the server that answers there would not be the "
                "one that bot.http.start launches. Stop it, or use {port} in `url` and `start`."
            )
        if http.takes_a_port:
            environment = {**environment, "PORT": str(port)}
        try:
            command = command.replace("{port}", str(port))
            server = cls(await Process.start(command, stage.place.cwd, environment), port)
        except ProcessFailed as error:
            raise BadInput(f"bot.http.start {error}") from None
        try:
            await server._await_ready(http, address, environment, stage.project.settings.timeout)
        except BaseException:
            await server.process.stop()
            raise
        return server

    @property
    def usable(self) -> bool:
        return not self.process.ended.is_set()

    async def close(self) -> None:
        await self.process.stop(GRACE_SECONDS)

    async def _await_ready(
        self, http: HttpSettings, address: Address | None, env: Mapping[str, str], seconds: float
    ) -> None:
        seen = "its port was closed"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), Web() as web:
                while self.usable:
                    if http.ready:
                        seen = await self._ask(web, http.ready, env)
                    elif address and await is_listening(address):
                        seen = ""
                    if not seen:
                        return
                    await asyncio.sleep(POLL_SECONDS)
        if self.usable:
            problem = f"was not ready within {seconds:g} s (`timeout`): {seen}"
        else:
            await self.process.wait()
            problem = f"{self.process.ending} before it was ready; it must stay in the foreground"
        raise BadInput(self.process.explained(f"bot.http.start {problem}"))

    async def _ask(self, web: Web, url: str, env: Mapping[str, str]) -> str:
        """Why it is not ready, or nothing if it is."""
        try:
            template = RequestSettings(url=url, method="GET")
            request = build_request(template, {"port": self.port, "env": env})
            response = await web.send(request)
        except BotError as error:
            return str(error)
        return "" if response.ok else f"{request} answered {response.status}"


def local_address(url: str, environment: Mapping[str, str]) -> Address | None:
    """Where `url` leads, if that is on this machine and known before a conversation."""
    try:
        origin = "/".join(url.split("/")[: 1 if PLACEHOLDER.match(url) else 3])
        parts = urlsplit(fill_text(origin, {"env": environment}))
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except (BotError, ValueError):
        return None
    return (parts.hostname, port) if parts.hostname in LOOPBACK_NAMES else None


async def is_listening(address: Address) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(*address), 5)
    except OSError:
        return False
    writer.close()
    return True


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
