"""A Messages request, laid out as Claude reads it."""

import json
import re
from typing import Any

from orchestrator.money.counters import Count
from orchestrator.money.layouts.images import anthropic_image
from orchestrator.money.loose import Json, compact, mapping, mappings, text

# The system prompt that tools bring with them, from Anthropic's pricing page: where the model
# may choose (auto, none), and where it must call one (any, tool). The first match wins.
_TOOL_PREAMBLES = (
    (r"3-opus", 530, 281),
    (r"3-sonnet", 159, 235),
    (r"3([-.]5)?-haiku", 264, 340),
    (r"3[-.]5-sonnet-20240620", 294, 261),
    (r"claude-3", 346, 313),
    (r"-4[-.][56]", 496, 588),
    (r"-4[-.]7", 675, 804),
    (r"-4[-.]8|opus-[5-9]|fable|mythos", 290, 410),
    (r"-4($|[-.@])", 313, 315),
    (r"", 354, 474),
)
_REQUEST, _MESSAGE = 4, 3
# The tags around each, and the text that a feature adds to the system prompt, as measured.
_TOOL, _TOOL_USE, _ARGUMENT, _TOOL_RESULT = 2, 22, 14, 18
_THINKING_PREAMBLE, _FORMAT_PREAMBLE = 28, 122


def count_messages(request: Json, name: str, count: Count) -> int:
    total = _REQUEST + _content(request.get("system"), count)
    for message in mappings(request.get("messages")):
        total += _MESSAGE + _content(message.get("content"), count)
    if tools := [tool for tool in mappings(request.get("tools")) if not tool.get("defer_loading")]:
        forced = mapping(request.get("tool_choice")).get("type") in ("any", "tool")
        _, may_call, must_call = next(row for row in _TOOL_PREAMBLES if re.search(row[0], name))
        total += must_call if forced else may_call
        total += sum(_TOOL + count(_declaration(tool)) for tool in tools)
    if mapping(request.get("thinking")).get("type") == "enabled":
        total += _THINKING_PREAMBLE
    form = mapping(request.get("output_config")).get("format") or request.get("output_format")
    if schema := mapping(form).get("schema"):
        total += _FORMAT_PREAMBLE + count(json.dumps(schema, ensure_ascii=False))
    return total


def _declaration(tool: Json) -> str:
    shown = {
        "description": tool.get("description", ""),
        "name": tool.get("name"),
        "parameters": tool.get("input_schema", {}),
    }
    return json.dumps(shown, ensure_ascii=False)


def _content(content: Any, count: Count) -> int:
    return count(text(content)) + sum(_block(block, count) for block in mappings(content))


def _block(block: Json, count: Count) -> int:
    kind, source = block.get("type"), mapping(block.get("source"))
    if kind == "tool_use":
        arguments = mapping(block.get("input")).items()
        written = (_ARGUMENT + count(k) + count(text(v) or compact(v)) for k, v in arguments)
        return _TOOL_USE + count(text(block.get("name"))) + sum(written)
    if kind == "tool_result":
        return _TOOL_RESULT + _content(block.get("content"), count)
    if kind == "image":
        return anthropic_image(text(source.get("data")))
    if source.get("type") in ("text", "content"):
        return _content(source.get("data") or source.get("content"), count)
    return count(text(block.get("text") or block.get("thinking")))
