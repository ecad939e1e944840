"""A model request as it arrived, before anything is decided about it."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.gateway.providers import Provider
from orchestrator.gateway.wires.protocol import Request, Wire
from orchestrator.serial import fingerprint
from orchestrator.spend import Role

_BEHAVIOUR_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")


@dataclass(frozen=True, slots=True)
class Route:
    provider: Provider
    path: str  # under the provider's base URL
    query: str
    headers: Mapping[str, str]  # to pass on: names in lower case, and no credentials


@dataclass(frozen=True, slots=True)
class Order:
    route: Route
    wire: Wire
    request: Request
    role: Role
    key: str  # the same for requests that ask the same of the same source

    @property
    def model(self) -> str:
        return f"{self.route.provider.name}:{self.request.model}"


def request_key(source: str, route: Route, request: Request) -> str:
    """`source` is the provider's address, or the hash of its stand-in's code."""
    behaviour = [route.headers.get(name) for name in _BEHAVIOUR_HEADERS]
    return fingerprint([source, route.path, route.query, behaviour, request.canonical])
