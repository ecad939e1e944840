"""A model request as it arrived, before anything is decided about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.gateway.providers import Provider
from orchestrator.gateway.wires.protocol import Request, Wire
from orchestrator.spend import Role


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
    identity: Mapping[str, Any]  # the same for requests that ask the same of the same source
    key: str  # its hash

    @property
    def model(self) -> str:
        return f"{self.route.provider.name}:{self.request.model}"
