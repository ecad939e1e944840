"""The function's answer as a Chat completion, from which the other APIs' replies are made."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from orchestrator.core.lenient_json import mapping, mappings, number
from orchestrator.core.serialization import fingerprint
from orchestrator.money.tokenizer import counter_for
from orchestrator.providers.tokens import count_tokens

Json = dict[str, Any]


class ChatTranslator:
    """The translator for Chat Completions, which is the function's own shape."""

    def as_chat(self, request: Json) -> Json:
        return request

    def reply(self, answer: Any, request: Json, model: str) -> Json:
        return completion_of(answer, request, model)

    def stream(self, reply: Json) -> bytes:
        return _stream(reply)


def completion_of(answer: Any, request: Json, model: str, sent: Json | None = None) -> Json:
    """The function's answer as a whole Chat completion, with its usage.

    `request` is in Chat's shape. Input is counted on `sent`, if that is given.
    """
    given = answer if isinstance(answer, dict) and "choices" in answer else {}
    drafts = mappings(given.get("choices")) or [{"message": answer}] * (request.get("n") or 1)
    limit = request.get("max_completion_tokens") or request.get("max_tokens") or 0
    count, seed = counter_for(model).count, fingerprint(request.get("messages"))
    choices, output = [], 0
    for index, draft in enumerate(drafts):
        message = _message(draft.get("message"), seed)
        calls = (call["function"] for call in message.get("tool_calls", ()))
        tokens = count(message["content"] or "")
        tokens += sum(count(call["name"]) + count(call["arguments"]) for call in calls)
        finish = draft.get("finish_reason") or ("tool_calls" if "tool_calls" in message else "stop")
        if 0 < limit < tokens:
            message = {"role": "assistant", "content": _cut(message["content"] or "", limit, count)}
            tokens, finish = limit, "length"
        choices.append({"index": index, "message": message, "finish_reason": finish})
        output += tokens
    stated = mapping(given.get("usage"))
    output = number(stated.get("completion_tokens", output))
    prompt = number(stated.get("prompt_tokens")) or count_tokens(sent or request, model)
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return {
        "id": f"chatcmpl-{seed}",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model"),
        "choices": choices,
        "usage": {**stated, **counts},
    }


def _message(answer: Any, seed: str) -> Json:
    given = {"content": answer} if isinstance(answer, str) else mapping(answer)
    content, calls = given.get("content"), given.get("tool_calls")
    if not (isinstance(content, str) or (content is None and isinstance(calls, list) and calls)):
        raise ValueError(
            f"it returned {answer!r:.200}, which is not a string, a message with content or "
            "tool_calls, or a completion with choices"
        )
    message = {**given, "role": "assistant", "content": content}
    message.pop("tool_calls", None)
    if calls:
        message["tool_calls"] = [_tool_call(c, f"call_{seed}_{n}") for n, c in enumerate(calls)]
    return message


def _tool_call(call: Any, default_id: str) -> Json:
    function = mapping(mapping(call).get("function") or call)
    name, arguments = function.get("name"), function.get("arguments", {})
    if not isinstance(name, str):
        raise ValueError(f"it returned a tool call with no name: {call!r:.200}")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {
        "id": call.get("id") or default_id,
        "type": "function",
        "function": {"name": name, "arguments": written},
    }


def _cut(text: str, limit: int, count: Callable[[str], int]) -> str:
    """The longest start of `text` that fits in `limit` tokens."""
    return text[: bisect_right(range(1, len(text) + 1), limit, key=lambda end: count(text[:end]))]


def _stream(completion: Json) -> bytes:
    head = {**completion, "object": "chat.completion.chunk", "usage": None}
    chunks = [
        {**head, "choices": [{"index": choice["index"], "delta": delta, "finish_reason": finish}]}
        for choice in completion["choices"]
        for delta, finish in _deltas(choice)
    ]
    chunks.append({**head, "choices": [], "usage": completion["usage"]})
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()


def _deltas(choice: Json) -> Iterator[tuple[Json, str | None]]:
    message = choice["message"]
    yield {"role": "assistant"}, None
    for word in words(message["content"] or ""):
        yield {"content": word}, None
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{"index": index, **call}]}, None
    yield {}, choice["finish_reason"]


def words(text: str) -> list[str]:
    """The pieces in which text is streamed."""
    return re.findall(r"\s*\S+|\s+", text)


def named_events(events: Iterable[Json]) -> bytes:
    """Server-sent events, each named by its `type`."""
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def chat_content(parts: list[Json]) -> str | list[Json]:
    """Parts that are all text become one string, which is what most functions expect."""
    if all(part.get("type") == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def present(fields: Json) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
