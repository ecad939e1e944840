"""What the gateway needs of whatever answers a request: a provider, or its stand-in."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from orchestrator.gateway.order import Route
from orchestrator.gateway.wires.protocol import Failure


class NoReply(Exception):
    """The request, or the rest of its reply, did not get through."""

    def __init__(self, failure: Failure, *, sent: bool) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.sent = sent  # it may have arrived, and so may be billed


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]  # names in lower case
    chunks: AsyncIterator[bytes]

    async def body(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


class Transport(Protocol):
    def send(self, method: str, route: Route, body: bytes) -> AbstractAsyncContextManager[Response]:
        """Raises NoReply, as reading the response can."""
