"""The stand-in as Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.core.lenient_json import mapping, mappings, number, parse
from orchestrator.core.serialization import fingerprint
from orchestrator.providers.stand_in.chat import (
    Json,
    chat_content,
    completion_of,
    named_events,
    present,
    words,
)

_SAME_IN_CHAT = ("model", "temperature", "top_p", "max_tokens", "stream")
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class MessagesTranslator:
    """Translates Messages requests to Chat Completions, and the answers back."""

    def as_chat(self, request: Json) -> Json:
        turns = mappings(request.get("messages"))
        if system := request.get("system"):
            turns.insert(0, {"role": "system", "content": system})
        form = mapping(request.get("output_config")).get("format") or request.get("output_format")
        schema = {"name": "output", "schema": mapping(form).get("schema")}
        chat = {
            **{name: request.get(name) for name in _SAME_IN_CHAT},
            "messages": [message for turn in turns for message in _messages(turn)],
            "tools": [_tool(t) for t in mappings(request.get("tools")) if "input_schema" in t]
            or None,
            "tool_choice": _tool_choice(mapping(request.get("tool_choice"))),
            "response_format": {"type": "json_schema", "json_schema": schema} if form else None,
            "stop": request.get("stop_sequences"),
        }
        return present(chat)

    def reply(self, answer: Any, request: Json, model: str) -> Json:
        completion = completion_of(answer, self.as_chat(request), model, sent=request)
        choice, usage = completion["choices"][0], completion["usage"]
        message = choice["message"]
        blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
        cached = number(mapping(usage.get("prompt_tokens_details")).get("cached_tokens"))
        return {
            "id": f"msg_{fingerprint([request.get('messages'), message])}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": [*blocks, *map(_tool_use, message.get("tool_calls", ()))],
            "stop_reason": _STOP_REASONS.get(choice["finish_reason"], "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": max(usage["prompt_tokens"] - cached, 0),
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": usage["completion_tokens"],
            },
        }

    def stream(self, reply: Json) -> bytes:
        return named_events(_events(reply))


def _tool(tool: Any) -> Json:
    function = {"name": tool.get("name"), "description": tool.get("description")}
    return {
        "type": "function",
        "function": present(function | {"parameters": tool["input_schema"]}),
    }


def _tool_choice(choice: Any) -> str | Json | None:
    if choice.get("type") == "tool":
        return {"type": "function", "function": {"name": choice.get("name")}}
    return _TOOL_CHOICES.get(choice.get("type"))


def _messages(turn: Any) -> Iterator[Json]:
    """A tool's result is a block of a user's turn here, and a message of its own in Chat."""
    blocks, calls = mappings(turn.get("content")), []
    for block in blocks:
        if block.get("type") == "tool_result":
            content = _content(block.get("content"))
            yield {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": content}
        elif block.get("type") == "tool_use":
            arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
            function = {"name": block.get("name"), "arguments": arguments}
            calls.append({"id": block.get("id"), "type": "function", "function": function})
    content = _content(turn.get("content"))
    if calls:
        yield {"role": turn.get("role"), "content": content or None, "tool_calls": calls}
    elif content or not blocks:
        yield {"role": turn.get("role"), "content": content}


def _content(content: Any) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return chat_content([_part(b) for b in mappings(content) if b.get("type") not in _NOT_CONTENT])


def _part(block: Any) -> Json:
    source = mapping(block.get("source"))
    if block.get("type") == "text":
        return {"type": "text", "text": block.get("text", "")}
    if block.get("type") == "image" and source.get("type") in ("url", "base64"):
        url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
        return {"type": "image_url", "image_url": {"url": url}}
    return dict(block)


def _tool_use(call: Json) -> Json:
    name, written = call["function"]["name"], call["function"]["arguments"]
    if not isinstance(arguments := parse(written), dict):
        raise ValueError(f"it gave {name} arguments that are not a JSON object: {written:.200}")
    return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


def _events(reply: Json) -> Iterator[Json]:
    """The events that would stream this whole reply."""
    usage = reply["usage"]
    begun: Json = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield {"type": "message_start", "message": {**reply, **begun}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in words(block["text"])]
        else:
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
