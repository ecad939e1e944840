"""The loopback provider's replies, in each vendor's shape."""

import json
import re

ENDINGS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/embeddings": "embeddings",
    "/messages": "anthropic",
    ":batchEmbedContents": "gemini embeddings",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


def wire_of(path):
    return next((wire for ending, wire in ENDINGS.items() if path.endswith(ending)), "other")


def whole(request, answer):
    reply = WHOLE[request.wire](request, answer)
    return {k: v for k, v in reply.items() if answer.usage or not k.startswith("usage")}


def events(request, answer):
    return [_event(data) for data in STREAMS[request.wire](request, whole(request, answer))]


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def _words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def _chat(request, answer):
    message = {"role": "assistant", "content": None if answer.tools else answer.text}
    if answer.tools:
        message["tool_calls"] = [
            {
                "id": f"call_{len(request.body['messages'])}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for n, (name, arguments) in enumerate(answer.tools)
        ]
    finish = "length" if answer.cut else "tool_calls" if answer.tools else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": answer.input,
            "completion_tokens": answer.output,
            "total_tokens": answer.input + answer.output,
            "prompt_tokens_details": {"cached_tokens": answer.cached},
            "completion_tokens_details": {"reasoning_tokens": answer.reasoning},
        },
    }


def _chat_stream(request, reply):
    (choice,) = reply["choices"]
    head = {**reply, "object": "chat.completion.chunk", "usage": None}
    calls = enumerate(choice["message"].get("tool_calls", ()))
    deltas = [{"content": word} for word in _words(choice["message"]["content"])]
    deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in calls]
    for n, delta in enumerate(deltas):
        delta = delta if n else {"role": "assistant", **delta}
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in reply and (request.body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def _responses(request, answer):
    text = {"type": "output_text", "text": answer.text, "annotations": []}
    calls = [
        {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(a)}
        for n, (name, a) in enumerate(answer.tools)
    ]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": request.model,
        "status": "incomplete" if answer.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
        "error": None,
        "output": calls or [{**message, "content": [text]}],
        "usage": {
            "input_tokens": answer.input,
            "output_tokens": answer.output,
            "total_tokens": answer.input + answer.output,
            "input_tokens_details": {"cached_tokens": answer.cached},
            "output_tokens_details": {"reasoning_tokens": answer.reasoning},
        },
    }


def _responses_stream(request, reply):
    start = {**reply, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": {**start, "incomplete_details": None}}
    for n, item in enumerate(reply["output"]):
        for part in item.get("content", ()):
            for word in _words(part["text"]):
                yield {"type": "response.output_text.delta", "output_index": n, "delta": word}
        yield {"type": "response.output_item.done", "output_index": n, "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}


def _embeddings(request, answer):
    texts = request.body["input"]
    count = len(texts) if isinstance(texts, list) else 1
    return {
        "object": "list",
        "model": request.model,
        "data": [{"object": "embedding", "index": n, "embedding": [0.5]} for n in range(count)],
        "usage": {"prompt_tokens": answer.input, "total_tokens": answer.input},
    }


def _gemini_embeddings(request, answer):
    return {"embeddings": [{"values": [0.5]} for _ in request.body["requests"]]}


def _anthropic(request, answer):
    calls = [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(answer.tools)
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": calls or [{"type": "text", "text": answer.text}],
        "stop_reason": "max_tokens" if answer.cut else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": answer.input - answer.cached - answer.cache_write,
            "cache_read_input_tokens": answer.cached,
            "cache_creation_input_tokens": answer.cache_write,
            "output_tokens": answer.output,
        },
    }


def _anthropic_stream(request, reply):
    usage = reply.get("usage")
    start = {**reply, "content": [], "stop_reason": None}
    early = {"usage": {**usage, "output_tokens": 1}} if usage else {}
    yield {"type": "message_start", "message": {**start, **early}}
    for n, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": n, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": n, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": n}
    late = {"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, **late}
    yield {"type": "message_stop"}


def _gemini(request, answer):
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in answer.tools]
    content = {"role": "model", "parts": calls or [{"text": answer.text}]}
    counts = {
        "promptTokenCount": answer.input,
        "cachedContentTokenCount": answer.cached,
        "candidatesTokenCount": answer.output - answer.reasoning,
        "thoughtsTokenCount": answer.reasoning,
        "totalTokenCount": answer.input + answer.output,
    }
    return {
        "candidates": [
            {"content": content, "finishReason": "MAX_TOKENS" if answer.cut else "STOP"}
        ],
        "modelVersion": request.model,
        "usageMetadata": {name: count for name, count in counts.items() if count},
    }


def _gemini_stream(request, reply):
    (candidate,) = reply["candidates"]
    parts = candidate["content"]["parts"]
    if words := _words(parts[0].get("text")):
        parts = [{"text": word} for word in words]
    for part in parts:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    ending = {**candidate, "content": {"role": "model", "parts": [{"text": ""}]}}
    yield {**reply, "candidates": [ending]}


WHOLE = {
    "chat": _chat,
    "responses": _responses,
    "embeddings": _embeddings,
    "gemini embeddings": _gemini_embeddings,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
STREAMS = {
    "chat": _chat_stream,
    "responses": _responses_stream,
    "anthropic": _anthropic_stream,
    "gemini": _gemini_stream,
}
