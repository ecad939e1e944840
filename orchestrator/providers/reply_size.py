"""Checks a reply's usage against the reply itself and its request, in any API format."""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.core.lenient_json import mappings, text
from orchestrator.money.metering import ReportedUsage
from orchestrator.providers.protocol import PreparedRequest
from orchestrator.providers.reply import ModelReply
from orchestrator.providers.strings import INSTRUCTING_ROLES, INSTRUCTION_FIELDS, MESSAGE_FIELDS

# The keys that lead to what the model wrote. Others echo the request, or describe the reply.
_TEXTS = frozenset(
    [
        "content",
        "text",
        "delta",
        "arguments",
        "partial_json",
        "refusal",
        "reasoning_content",
        "thinking",
        "name",
    ]
)
_HOLDERS = frozenset(
    [
        "choices",
        "message",
        "candidates",
        "parts",
        "response",
        "interaction",
        "output",
        "outputs",
        "steps",
        "content_block",
        "tool_calls",
        "function",
        "functionCall",
        "toolUse",
        "contentBlockDelta",
    ]
)
_TOOL_INPUTS = ("input", "args", "arguments")
_REPEATS = (".done", ".completed", ".incomplete")  # events that say again what was streamed

# Far more characters than tokens hold on average, so that only a count that cannot be true fails.
_MOST_PER_TOKEN = 24
_SLACK = 300


def contradicts(reported: ReportedUsage, reply: ModelReply) -> bool:
    """Whether a reply holds more text than the output tokens that it reports could."""
    if reported.usage is None or reported.stated_usd or not reported.usage.input:
        return False  # no counts, the provider's own figure, or a refusal that is free
    tokens = reported.usage.output + sum(usage.output for _, usage in reported.side_calls)
    most = tokens * _MOST_PER_TOKEN + _SLACK if tokens else 0
    if len(reply.body) <= most:
        return False
    streamed = repeated = 0
    for event in reply.events:
        size = sum(len("".join(piece.split())) for piece in _written(event))
        if text(event.get("type")).endswith(_REPEATS):
            repeated = max(repeated, size)
        else:
            streamed += size
    return max(streamed, repeated) > most


def understates(reported: ReportedUsage, prepared: PreparedRequest) -> bool:
    """Whether a request holds more text than the input tokens that its reply reports could."""
    if reported.usage is None or reported.stated_usd or not reported.usage.input:
        return False
    request = prepared.canonical
    if request.get("context_management") or request.get("truncation") == "auto":
        return False  # the provider may drop some of it unread
    tokens = reported.usage.input + sum(usage.input for _, usage in reported.side_calls)
    most = tokens * _MOST_PER_TOKEN + _SLACK
    if len(prepared.body) <= most:
        return False
    # Only instructions and the last message are sure to be read: old turns may be compacted.
    messages = [each for key in MESSAGE_FIELDS for each in mappings(request.get(key))]
    read = [each for each in messages[:-1] if each.get("role") in INSTRUCTING_ROLES]
    read += messages[-1:]
    read += [{"content": request.get(key)} for key in INSTRUCTION_FIELDS]
    read += [{"content": request["input"]}] if text(request.get("input")) else []
    size = sum(len("".join(piece.split())) for piece in _written(read))
    return size > most


def _written(value: Any, depth: int = 12) -> Iterator[str]:
    if not depth:
        return
    if isinstance(value, list):
        for item in value:
            yield from _written(item, depth - 1)
    # The result of a tool that the provider ran is not the model's writing.
    elif isinstance(value, dict) and not text(value.get("type")).endswith(("_result", "_input")):
        for key, item in value.items():
            if isinstance(item, str):
                yield item if key in _TEXTS or key in _TOOL_INPUTS else ""
            elif key in _TOOL_INPUTS and isinstance(item, dict):
                yield json.dumps(item, ensure_ascii=False)
            elif key in _TEXTS or key in _HOLDERS:
                yield from _written(item, depth - 1)
