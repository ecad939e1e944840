"""Claude's prompt cache, which holds only what a `cache_control` mark ends.

A request is cached in the order of its tools, its system prompt and its messages.
"""

import hashlib
from itertools import accumulate
from typing import Any

from orchestrator.core.lenient_json import (
    Json,
    compact,
    mapping,
    mappings,
    objects_in,
    packed,
    text,
    unpacked,
)
from orchestrator.providers import models
from orchestrator.providers.caching.cache_rules import (
    BYTES_PER_TOKEN,
    CacheRules,
    CacheUse,
    Prefix,
    split_shared,
)
from orchestrator.providers.requests import effort_of, size_of

_MARK = "cache_control"
_MOST_MARKS = 4  # with a top-level one. A fifth is a 400.
_LOOKBACK = 20  # the blocks before a mark in which a read looks for an entry
# A mark on a prefix that is too short is ignored and free, so it is better to err towards one.
_LEAST_MARKED_BYTES = 1024
_MARKABLE = ("text", "image", "document", "tool_use", "tool_result")


class AnthropicCache(CacheRules):
    """Marks for the Messages API."""

    needs_marks = True
    marks_tools = True

    def least_tokens(self, model: str) -> int:
        opus = models.version(model, "opus")
        is_newest = opus >= (5, 0) or models.version(model, "(?:sonnet|haiku)") >= (5, 5)
        if is_newest or "fable" in model or "mythos" in model:
            return 512
        if "haiku" in model or opus in ((4, 5), (4, 6)):
            return 4096
        return 2048 if opus == (4, 7) else 1024

    def system(self, body: Json) -> str:
        return "".join(text(block.get("text")) for block in _objects(body.get("system")))

    def marked(self, body: Json, model: str, use: CacheUse) -> Json:
        """Marks the instructions for other conversations, and the history for the next call."""
        room = _MOST_MARKS - sum(bool(part.get(_MARK)) for part in objects_in(body))
        if use.one_off or room <= 0 or "claude" not in model.lower():
            return body
        sent = _in_blocks(body)
        # Thinking is signed over the system prompt, and a cut there might break the signature.
        thinks = bool(body.get("thinking")) or models.reasons(model, effort_of(body))
        parts = sent["system"] if isinstance(sent.get("system"), list) else []
        shared = split_shared(parts, use.shared, may_cut=not thinks)
        tools, system, history = _sections(sent)
        blocks = [*tools, *system, *history]
        sizes = list(accumulate(map(size_of, blocks)))
        opening = len(tools) + len(system)
        wanted = [len(tools) + shared - 1]
        if use.steady and not body.get(_MARK):  # a top-level mark is one on the last block
            wanted.append(len(blocks) - 1)
        # After many parallel tool calls, the last call's entry is out of a read's reach.
        reply = _last_reply_at(sent, opening)
        if use.steady and reply and len(blocks) - reply >= _LOOKBACK:
            wanted.append(reply - 1)
        wanted.append(len(tools) - 1)  # still shared when the system prompt is not

        added = 0
        for at in dict.fromkeys(wanted):
            if at < 0 or added == room or sizes[at] < _LEAST_MARKED_BYTES:
                continue
            if at < len(tools) and not self.marks_tools:
                continue
            block = blocks[at]
            if _is_marked(block) or not _can_mark(block, is_tool=at < len(tools)):
                continue
            # A five-minute mark may not come before an hour's, which pays for this prefix anyway.
            later = [body.get(_MARK), *(part.get(_MARK) for part in objects_in(blocks[at:]))]
            for_an_hour = any(mapping(mark).get("ttl") == "1h" for mark in later)
            block[_MARK] = {"type": "ephemeral", **({"ttl": "1h"} if for_an_hour else {})}
            added += 1
        return sent if added else body

    def opening(self, body: Json, model: str) -> str | None:
        tools, system, _ = _sections(body)
        blocks = [*tools, *system]
        ends = [n for n, block in enumerate(blocks, 1) if _is_marked(block)]
        least = self.least_tokens(model) * BYTES_PER_TOKEN
        end = next((n for n in ends if size_of(blocks[:n]) >= least), None)
        return None if end is None else self.prefixes(body, model)[end - 1].digest

    def prefixes(self, body: Json, model: str) -> list[Prefix]:
        blocks = [block for section in _sections(body) for block in section]
        bare = [{key: block[key] for key in block if key != _MARK} for block in blocks]
        written = [compact(each).encode(errors="surrogatepass") for each in bare]
        sizes = list(accumulate(map(len, written)))
        digest, found = hashlib.sha256(model.encode()), []
        for block, content, size in zip(blocks, written, sizes, strict=True):
            digest.update(content)
            is_marked = _is_marked(block) or (block is blocks[-1] and bool(body.get(_MARK)))
            found.append(Prefix(digest.hexdigest(), size / sizes[-1], is_marked))
        return found


class RoutedClaudeCache(AnthropicCache):
    """Marks for Claude in Chat Completions, which a router such as OpenRouter passes on."""

    marks_tools = False

    def system(self, body: Json) -> str:
        return super().system(_system_apart(body))

    def marked(self, body: Json, model: str, use: CacheUse) -> Json:
        apart = _system_apart(body)
        sent = super().marked(apart, model, use)
        if sent is apart:
            return body
        if apart is body:
            return sent
        first = {**body["messages"][0], "content": sent["system"]}
        return {**body, "messages": [first, *sent["messages"]]}

    def opening(self, body: Json, model: str) -> str | None:
        return super().opening(_system_apart(body), model)

    def prefixes(self, body: Json, model: str) -> list[Prefix]:
        return super().prefixes(_system_apart(body), model)


def _system_apart(body: Json) -> Json:
    """A Chat Completions request with its system message where the Messages API has it."""
    messages = mappings(body.get("messages"))
    if "system" in body or not messages or messages[0].get("role") not in ("system", "developer"):
        return body
    return {**body, "system": messages[0].get("content"), "messages": messages[1:]}


def _in_blocks(body: Json) -> dict[str, Any]:
    """A copy in which each plain text is a block, since only a block can carry a mark."""
    sent: dict[str, Any] = unpacked(packed(dict(body)))
    if text(sent.get("system")).strip():
        sent["system"] = [_text_block(sent["system"])]
    for message in _objects(sent.get("messages")):
        if text(message.get("content")).strip():
            message["content"] = [_text_block(message["content"])]
    return sent


def _sections(body: Json) -> tuple[list[dict[str, Any]], ...]:
    """The blocks of the tools, of the system prompt and of the messages."""
    history = [b for each in mappings(body.get("messages")) for b in _objects(each.get("content"))]
    return _objects(body.get("tools")), _objects(body.get("system")), history


def _objects(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, list):
        return [block for block in content if isinstance(block, dict)]
    return [_text_block(content)] if text(content) else []


def _last_reply_at(body: Json, start: int) -> int | None:
    """Which block opens the model's latest message, if the messages begin at block `start`."""
    found = None
    for message in mappings(body.get("messages")):
        if message.get("role") == "assistant":
            found = start
        start += len(_objects(message.get("content")))
    return found


def _text_block(words: str) -> dict[str, Any]:
    return {"type": "text", "text": words}


def _is_marked(block: Json) -> bool:
    return any(part.get(_MARK) for part in (block, *mappings(block.get("content"))))


def _can_mark(block: Json, *, is_tool: bool) -> bool:
    """The provider refuses a mark on thinking, on an empty text and on a deferred tool."""
    if is_tool:
        return not block.get("defer_loading")
    kind = block.get("type")
    return kind in _MARKABLE and (kind != "text" or bool(text(block.get("text")).strip()))
