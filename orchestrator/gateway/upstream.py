"""The HTTP client that talks to real providers. Only it puts a real key on a request."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from ipaddress import ip_address
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from orchestrator.gateway.order import Route
from orchestrator.gateway.transport import NoReply, Response
from orchestrator.gateway.wires import routes
from orchestrator.gateway.wires.protocol import Failure

_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "google": "x-goog-api-key"}


class Upstream:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._proxies = {
            scheme: value
            for scheme in ("http", "https", "no")
            for name in (f"{scheme.upper()}_PROXY", f"{scheme}_proxy")
            if (value := environment.get(name))
        }
        self._session = aiohttp.ClientSession(
            # A connection that the server has just closed looks like a call that was cut short,
            # and costs its hold. Servers commonly close an idle one after five seconds.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, connect=15, sock_read=600),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def send(self, method: str, route: Route, body: bytes) -> AsyncIterator[Response]:
        url = URL(route.provider.url(route.path, route.query))
        try:
            async with self._session.request(
                method,
                url,
                data=body or None,
                headers={**route.headers, **_credentials(method, route)},
                proxy=self._proxy_for(url),
                allow_redirects=False,  # the key would follow it to a host that nobody configured
            ) as response:
                headers = {name.lower(): value for name, value in response.headers.items()}
                yield Response(response.status, headers, response.content.iter_any())
        except _NEVER_SENT as error:
            # Not the error's own text, which can quote a proxy's password.
            cause = getattr(error, "strerror", None) or type(error).__name__
            message = f"cannot connect to {url.host_port_subcomponent} ({cause})"
            raise NoReply(Failure("retry", message), sent=False) from error
        except (aiohttp.ClientError, OSError) as error:
            message = f"the connection was lost ({type(error).__name__})"
            raise NoReply(Failure("retry", message), sent=True) from error

    def _proxy_for(self, url: URL) -> str | None:
        proxy = self._proxies.get(url.scheme)
        host = url.host or ""
        if not proxy or _is_loopback(host) or proxy_bypass_environment(host, self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def _credentials(method: str, route: Route) -> dict[str, str]:
    key = route.provider.key
    if key is None:
        return {}
    if route.path.startswith("/openai/deployments/") or "/deployments/" in route.provider.base_url:
        return {"api-key": key}
    wire = routes.wire_for(method, route.path)
    header = _KEY_HEADERS.get(wire.name if wire else route.provider.name)
    return {header: key} if header else {"authorization": f"Bearer {key}"}


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
