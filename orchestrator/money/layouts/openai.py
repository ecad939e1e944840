"""Chat Completions and Responses requests, laid out as OpenAI's models read them."""

from collections.abc import Callable
from typing import Any

from orchestrator.money.layouts.typescript import namespace
from orchestrator.money.loose import Json, mapping, mappings, text


def count_chat(request: Json, name: str, count: Callable[[str], int]) -> int:
    total = 3
    for message in mappings(request.get("messages")):
        total += 4 + count(_words(message.get("content")))
    if tools := mappings(request.get("tools")):
        total += 5 + count(namespace(mapping(tool.get("function")) for tool in tools))
    return total


def _words(content: Any) -> str:
    return text(content) or "".join(text(part.get("text")) for part in mappings(content))
