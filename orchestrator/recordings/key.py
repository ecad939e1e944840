"""A request's identity, which decides whether two requests are the same, and its hash."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from orchestrator.providers.protocol import PreparedRequest
from orchestrator.recordings.scan import COMPACT, MASKED, Body, Scan
from orchestrator.recordings.values import Translation, Value, is_reading, quotable


def digest(*parts: Any) -> str:
    """The SHA-256 of the parts as compact JSON."""
    return hashlib.sha256(COMPACT.encode(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Identity:
    """What a request asks, apart from the values in it that differ from run to run."""

    document: Mapping[str, Any]  # its keys and their order are fixed
    key: str  # the `digest` of that
    values: Sequence[Value] = ()
    masks_used: frozenset[str] = frozenset()
    _unquoted: Mapping[str, Any] | None = None

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(value.text for value in self.values if value.kind == "id")

    @cached_property
    def unquoted_key(self) -> str:
        """The key if no text quotes a masked value: an old reply can name today by chance."""
        if not self._unquoted:
            return self.key
        body = {**self._unquoted, "model": self.document["body"]["model"]}
        return digest({**self.document, "body": body})


def identity_of(
    source: str,
    path: str,
    query: str,
    headers: Mapping[str, str],
    request: PreparedRequest,
    masks: Sequence[str],
) -> Identity:
    """Raises Malformed.

    `source` is the provider's address, or the hash of its stand-in's code. `headers` are those
    that can change a reply, in a fixed order.
    """
    asked = Body(request.canonical, masks, sort=True)
    scan = unquoted = Scan(asked, Placeholders(), in_sealed=MASKED)
    if quoted := _quotations(scan.values):
        scan = Scan(asked, Placeholders(), quoted, in_sealed=MASKED)
    head = {
        "source": _source_digest(source),
        "path": path,
        "query": query,
        "headers": dict(headers),
    }
    document = {**head, "body": {**scan.body, "model": request.model}}
    # The same as digest(document), which would write the prompt and the history out again.
    fields = {**scan.written(), "model": COMPACT.encode(request.model)}
    body = ",".join([f"{COMPACT.encode(field)}:{value}" for field, value in fields.items()])
    key = hashlib.sha256(f'[{COMPACT.encode(head)[:-1]},"body":{{{body}}}}}]'.encode()).hexdigest()
    other = None if scan is unquoted else unquoted.body
    return Identity(document, key, scan.values, frozenset(scan.masks_used), other)


_source_digest = lru_cache(digest)  # an address can hold a password


class Placeholders:
    """Names values by their first appearance, so that two different ids never become one."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._masked: dict[str, int] = {}

    def __call__(self, value: Value) -> str:
        if value.kind == "id":
            return f"<id {self._ids.setdefault(value.text, len(self._ids) + 1)}>"
        if is_reading(value.text):
            return MASKED
        if value.text in self._masked:
            return f"<masked {self._masked[value.text]}>"
        self._masked[value.text] = len(self._masked) + 1
        return MASKED


def _quotations(values: Sequence[Value]) -> Translation:
    """Placeholders for masked values where the mask misses them, as when a reply quotes a part."""
    pairs: dict[str, str] = {}
    for number, value in enumerate(values, 1):
        if value.kind == "masked":
            for part, text in enumerate(quotable(value.text)):
                pairs.setdefault(text, f"<quoted {number}.{part}>")
    return Translation(pairs)
