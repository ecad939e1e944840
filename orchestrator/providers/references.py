"""The size of each response and item that the gateway relayed, for requests that refer to them.

In some APIs a request can name earlier content instead of sending it, and is billed for that
content as input.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from orchestrator.core.lenient_json import Json, mapping, mappings, parse, text
from orchestrator.core.usage import Usage
from orchestrator.money.metering import UsageBound
from orchestrator.providers import requests
from orchestrator.providers.protocol import ApiFormat, PreparedRequest
from orchestrator.providers.reply import ModelReply

_CONVERSATION = re.compile(r"/conversations(?:/([^/]+)/items)?/?$")
# Items that hold all of their content. Any other can stand for more: thinking, a tool's results.
_PLAIN = ("message", "function_call", "custom_tool_call")


class Request(Protocol):
    """A prepared request, with its API format."""

    @property
    def api_format(self) -> ApiFormat: ...

    @property
    def prepared(self) -> PreparedRequest: ...


@dataclass(frozen=True, slots=True, eq=False)
class _Size:
    """An upper bound on the input tokens that a reference brings in."""

    tokens: int = 0  # of what passed the gateway, with all reasoning, whether or not it is reread
    # The largest input that the provider counted along the chain. It covers what only the provider
    # saw: files, and the results of its own tools.
    counted: int = 0
    kinds: frozenset[str] = frozenset()
    unseen: str = ""  # input that only `counted` covers
    basis: tuple[str, str] | None = None  # the settings under which it does

    @property
    def total(self) -> int:
        return self.tokens + self.counted


class ReferenceSizes:
    """The sizes of one endpoint's stored replies, so that a hold covers what refers to them."""

    def __init__(self) -> None:
        # By id. The items of one response share the size of what they leave out.
        self._sizes: dict[str, tuple[_Size, ...]] = {}

    def usage_bound(self, request: Request) -> UsageBound:
        """The most that the request could use, with each known reference counted at its size."""
        usage_bound = request.prepared.usage_bound
        if not _is_stored(request) or not (sizes := self._referred(request)):
            return usage_bound
        body_fields = _fields(request)
        own = requests.usage_bound_of(
            body_fields, usage_bound.output, usage_bound.terms, self._sizes
        )
        uncounted = (size.unseen for size in sizes if size.basis != _count_basis(request))
        open_input = own.open_input or next(filter(None, uncounted), "")
        more = own.input + sum(size.total for size in sizes) - usage_bound.input
        kinds = own.kinds.union(*(size.kinds for size in sizes))

        def grown(bound: UsageBound) -> UsageBound:
            fallbacks = tuple(replace(f, usage_bound=grown(f.usage_bound)) for f in bound.fallbacks)
            bound = replace(bound, input=bound.input + more, fallbacks=fallbacks)
            return replace(bound, open_input=open_input, kinds=kinds)

        return grown(usage_bound)

    def learn(self, request: Request, reply: ModelReply, usage: Usage | None) -> None:
        """Notes the size of a whole reply and of its items, whether it was paid for or reused."""
        if not _is_stored(request):
            return
        # A recording of a reply without counts has a usage of zero.
        usage = usage if usage and usage.input else None
        response, body_fields = reply.stored, _fields(request)
        items = mappings(response.get("output"))
        earlier, usage_bound = self._referred(request), self.usage_bound(request)
        written = usage.output if usage else usage_bound.output
        unseen = usage_bound.open_input or ""
        for size in earlier:
            unseen = unseen or size.unseen
        # Instructions and tools are not carried over to the next response.
        sent = requests.usage_bound_of({"input": body_fields.get("input")}, 0, {})
        shown = [_visible_size(item) for item in items]
        parts = [*earlier, *shown]
        tokens = sent.input + written + sum(part.tokens for part in parts)
        counted = usage.input if usage else usage_bound.input
        for size in earlier:
            counted = max(counted, size.counted)
        kinds = sent.kinds.union(*(part.kinds for part in parts))
        basis = _count_basis(request) if usage or not usage_bound.open_input else None
        whole = _Size(tokens, counted, kinds, unseen, basis)
        thinking, results = _Size(written), _Size(written, whole.counted)
        if not usage and any(item.get("type") not in (*_PLAIN, "reasoning") for item in items):
            uncounted = "the results of a provider's tool, in a reply that gave no token counts"
            whole = replace(whole, unseen=uncounted, basis=None)
            results = replace(results, unseen=uncounted)
        self._keep(text(response.get("id")), whole)
        self._keep(_conversation_of(body_fields), whole)
        for item, size in zip(items, shown, strict=True):
            hidden = thinking if item.get("type") == "reasoning" else results
            for name in _ids_of(item):
                if item.get("type") in _PLAIN:
                    self._keep(name, size)
                else:
                    self._keep(name, size, hidden)

    def learn_items(self, url_path: str, body: bytes, reply: bytes) -> None:
        """Notes the items that an unbilled POST puts in a new conversation, or adds to one."""
        if not (path := _CONVERSATION.search(url_path)):
            return
        known = self._sizes
        name = path[1] or text(mapping(parse(reply)).get("id"))
        if path[1] and name not in known:
            return  # it was made elsewhere, so its size stays unknown
        added = requests.usage_bound_of({"input": mapping(parse(body)).get("items")}, 0, {})
        size = known.get(name, (_Size(),))[0]
        size = replace(size, tokens=size.tokens + added.input, kinds=size.kinds | added.kinds)
        # Only the provider can count a file, or reasoning that is encrypted.
        if unseen := added.open_input or ("encrypted items" if b"encrypted_" in body else ""):
            size = replace(size, unseen=unseen, basis=None)
        known[name] = (size,)

    def _keep(self, name: str, *sizes: _Size) -> None:
        known = self._sizes
        # Some servers give every reply the same id.
        if name and sum(s.total for s in sizes) >= sum(s.total for s in known.get(name, ())):
            known[name] = sizes

    def _referred(self, request: Request) -> list[_Size]:
        """The sizes of the known responses and items that a request refers to."""
        body_fields, known = _fields(request), self._sizes
        sizes = list(known.get(text(body_fields.get("previous_response_id")), ()))
        sizes += known.get(_conversation_of(body_fields), ())
        shared: set[_Size] = set()
        for item in mappings(body_fields.get("input")):
            found = next((known[name] for name in _ids_of(item) if name in known), ())
            if requests.by_id(item):
                sizes += found[:1]
            # Each of a response's items may be the one that stands for what they share.
            shared.update(found[1:])
        return [*sizes, *shared]


def _is_stored(request: Request) -> bool:
    return request.api_format.stores_replies(request.prepared.canonical)


def _fields(request: Request) -> Json:
    return request.api_format.references_in(request.prepared.canonical)


def _conversation_of(request: Json) -> str:
    given = request.get("conversation")
    return text(given) or text(mapping(given).get("id"))


def _ids_of(item: Json) -> Iterator[str]:
    """The names by which an item can be known. Some clients send reasoning back without its id."""
    if name := text(item.get("id")):
        yield name
    if sealed := text(item.get("encrypted_content")):
        yield f"encrypted {hash(sealed)}"


def _visible_size(item: Json) -> _Size:
    """What an output item shows. Encrypted content is billed as the tokens that it stands for."""
    if item.get("type") == "image_generation_call":
        shown = requests.size_of({**item, "result": None}) + requests.IMAGE_TOKENS
        return _Size(shown, kinds=frozenset({"image"}))
    return _Size(requests.size_of({**item, "encrypted_content": None}))


def _count_basis(request: Request) -> tuple[str, str]:
    """What a token count depends on: the model, and which earlier reasoning is reread."""
    reasoning = mapping(request.prepared.canonical.get("reasoning"))
    return request.prepared.model, text(reasoning.get("context"))
