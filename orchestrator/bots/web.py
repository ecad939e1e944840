"""HTTP requests to a bot or a tool, built from their templates."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from orchestrator.bots.protocol import BotError
from orchestrator.bots.templates import fill, fill_text
from orchestrator.config.bot import RequestSettings
from orchestrator.config.placeholders import PLACEHOLDER
from orchestrator.serial import to_json

RESPONSE_LIMIT = 16 * 2**20
SECRET_NAME = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str = field(repr=False)
    query: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    data: bytes | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    path_is_secret: bool = False  # as a webhook's is

    def __str__(self) -> str:
        """With neither its query, a password nor a secret in its path."""
        address = re.sub(r"(?<=//)[^/]*@", "", self.url.partition("?")[0])
        if self.path_is_secret:
            address = re.sub(r"(//[^/]*/).+", r"\1[redacted]", address)
        return f"{self.method} {self.without_secrets(address)}"

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


@dataclass(frozen=True, slots=True)
class Response:
    request: Request
    status: int
    content_type: str
    text: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def redacted(self) -> str:
        """Some servers quote the credentials that they were sent."""
        return self.request.without_secrets(self.text)

    @property
    def start(self) -> str:
        text = " ".join(self.redacted[:2000].split()) or "(an empty body)"
        return text if len(text) <= 300 else f"{text[:297]}..."


def build_request(
    template: RequestSettings, values: Mapping[str, Any], default_body: Any = None
) -> Request:
    def filled(texts: Mapping[str, str]) -> dict[str, str]:
        return {name: fill_text(text, values) for name, text in texts.items()}

    headers, query, form = map(filled, (template.headers, template.query, template.form or {}))
    data, content_type = None, "application/json"
    if template.form is not None:
        data, content_type = urlencode(form).encode(), "application/x-www-form-urlencoded"
    elif template.body is not None:
        data = to_json(fill(template.body, values)).encode()
    elif default_body is not None and template.method not in ("GET", "DELETE"):
        data = to_json(default_body).encode()
    if data and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = content_type
    named = (
        text for name, text in {**query, **form, **headers}.items() if SECRET_NAME.search(name)
    )
    secret = (*named, *_secrets_in_url(template.url, values))
    return Request(
        template.method,
        fill_text(template.url, values, _escaped),
        {name: text for name, text in query.items() if text},
        headers,
        data,
        tuple(word for text in secret for word in text.split() if len(word) >= 8),
        path_is_secret=bool((whole := PLACEHOLDER.fullmatch(template.url)) and _is_secret(whole)),
    )


def _is_secret(placeholder: re.Match[str]) -> bool:
    path = placeholder["path"]
    return path.startswith(("env.", "secrets.")) and bool(SECRET_NAME.search(path))


def _secrets_in_url(url: str, values: Mapping[str, Any]) -> Iterator[str]:
    """As given and as sent. A placeholder that opens the URL is its base, and no secret."""
    for found in PLACEHOLDER.finditer(url):
        if found.start() and _is_secret(found):
            secret = fill_text(found[0], values)
            yield from (secret, _escaped(secret))


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")


class Web:
    """Each request is sent once, on a new connection, so a message is never paid for twice.

    It has no time-out of its own. With `cookies`, it keeps those that it is sent.
    """

    def __init__(self, *, cookies: bool = False) -> None:
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.CookieJar(unsafe=True) if cookies else aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def send(self, request: Request) -> Response:
        """Follows no redirect, which could carry the request's credentials to another host."""
        try:
            async with self._client.request(
                request.method,
                request.url,
                params=request.query,
                headers=request.headers,
                data=request.data,
                allow_redirects=False,
                proxy=_proxy(request.url),
            ) as response:
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > RESPONSE_LIMIT:
                        raise BotError(f"{request} sent more than {RESPONSE_LIMIT // 2**20} MiB")
                text = body.decode(
                    response.get_encoding() if response.charset else "utf-8", "replace"
                )
                return Response(
                    request, response.status, response.content_type, text.lstrip("\ufeff")
                )
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise BotError(f"{request}: that is not an http:// or https:// address") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = request.without_secrets(str(error)) or type(error).__name__
            raise BotError(f"{request} failed: {cause}") from None


def _proxy(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in (*LOOPBACK_NAMES, None) or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)
