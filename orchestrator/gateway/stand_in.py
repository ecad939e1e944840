"""A user's function in a provider's place. It is made to answer as Chat Completions would."""

import json
import re
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from orchestrator.gateway.order import Route
from orchestrator.gateway.transport import NoReply, Response
from orchestrator.gateway.wires.protocol import Failure
from orchestrator.money.loose import mapping, mappings, number
from orchestrator.money.tokens import count_tokens, counter_for
from orchestrator.serial import fingerprint

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class StandIn:
    # From a request body to a string, an assistant message or a whole completion.
    answer: Callable[[Json], Awaitable[Any]]
    source: str  # a hash of its code

    @asynccontextmanager
    async def send(self, method: str, route: Route, body: bytes) -> AsyncIterator[Response]:
        name = route.provider.name
        if not route.path.rstrip("/").endswith("/chat/completions"):
            message = f"a stand-in answers only Chat Completions, not {route.path}"
            raise NoReply(Failure("fatal", message), sent=False)
        request = json.loads(body)
        try:
            completion = _completion(await self.answer(json.loads(body)), request, name)
            whole = json.dumps(completion).encode()
        except Exception as error:  # the user's code, and whatever it chose to return
            message = f"the stand-in: {str(error) or type(error).__name__}"
            raise NoReply(Failure("rejected", message), sent=False) from error
        if request.get("stream"):
            yield Response(200, {"content-type": "text/event-stream"}, _once(_stream(completion)))
        else:
            yield Response(200, {"content-type": "application/json"}, _once(whole))


def _completion(answer: Any, request: Json, provider: str) -> Json:
    model = f"{provider}:{request.get('model')}"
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
    prompt = number(stated.get("prompt_tokens")) or count_tokens(request, model)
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
    for word in re.findall(r"\s*\S+|\s+", message["content"] or ""):
        yield {"content": word}, None
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{"index": index, **call}]}, None
    yield {}, choice["finish_reason"]


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
