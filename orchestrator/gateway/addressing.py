"""What an HTTP request to the gateway says: whose it is, and where it is going."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from orchestrator.gateway.order import Route
from orchestrator.gateway.providers import Provider
from orchestrator.gateway.wires import routes

_CREDENTIALS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_NOT_PASSED_ON = (
    *_CREDENTIALS,
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "proxy-",
    "transfer-encoding",
    "upgrade",
    "x-stainless-",
)
_PROVIDER_OF_WIRE = {"anthropic": "anthropic", "gemini": "google"}


def tokens_in(headers: Mapping[str, str], query: str) -> list[str]:
    offered = [headers.get(name, "") for name in _CREDENTIALS]
    offered += [value for name, value in parse_qsl(query) if name == "key"]
    return [
        value.strip().removeprefix("Bearer").removeprefix("bearer").strip() for value in offered
    ]


def split(
    method: str, path: str, providers: Mapping[str, Provider], default: str
) -> tuple[Provider, str]:
    """The provider, and the path under its base URL.

    A path starts with the provider's name. Without one, it goes to its wire's usual provider.
    """
    name, _, rest = path.removeprefix("/").partition("/")
    if name in providers and not rest.startswith("deployments/"):
        path = f"/{rest}"
    else:
        wire = routes.wire_for(method, path)
        name = _PROVIDER_OF_WIRE.get(wire.name, default) if wire else default
    provider = providers[name]
    if provider.openai_style and path.startswith("/v1/"):
        path = path.removeprefix("/v1")
    return provider, path


def route_to(provider: Provider, path: str, query: str, headers: Mapping[str, str]) -> Route:
    kept = [pair for pair in parse_qsl(query, keep_blank_values=True) if pair[0] != "key"]
    passed = {
        name.lower(): value
        for name, value in headers.items()
        if not name.lower().startswith(_NOT_PASSED_ON)
    }
    return Route(provider, path, urlencode(kept), passed)


def is_plain(path: str) -> bool:
    """False for a path that would mean something else once it is part of the provider's URL."""
    return ".." not in path.split("/") and not any(mark in path for mark in "?#\\%")
