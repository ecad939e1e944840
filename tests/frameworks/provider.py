"""A loopback OpenAI and Claude, as awkward as the real ones, for frameworks that rely on its state.

It keeps its own bill. Ids and latency are random. It stores what Responses returns, bills a
referenced item as input, and refuses an id that it never gave out.
"""

import asyncio
import json
import random
from dataclasses import dataclass, replace
from uuid import uuid4

from aiohttp import web

from tests.support import provider_wires
from tests.support.provider import Provider, Request

# Dollars per million tokens: input, cached input, cache write, output.
PRICES = {
    "gpt-5.4-mini": ("0.75", "0.075", "0.75", "4.5"),
    "gpt-6.1-terra": ("1", "0.05", "1.25", "5"),
    "gpt-6.2-sol": ("2", "0.1", "2.5", "10"),
    "claude-sonnet-5-6": ("2", "0.1", "2.5", "10"),
}


@dataclass(frozen=True)
class Prompt:
    """What the model is asked, on either wire, with every reference resolved."""

    said: list[str]  # the customer's messages
    results: dict[str, str]  # of this turn's tool calls, by the tool's name
    tools: list[str]
    fields: list[str]  # of the JSON that it must answer with, if any


class UnknownId(Exception):
    pass


class StatefulProvider(Provider):
    """`model` is a function from a Prompt to an Answer."""

    def __init__(self, model, key, prices=PRICES):
        super().__init__(key=key)
        self.model, self.prices = model, prices
        self.refused = []
        self._items, self._conversations, self._thought = {}, {}, {}

    async def _handle(self, http):
        raw = await http.content.read()
        headers = {name.lower(): value for name, value in http.headers.items()}
        wire = provider_wires.wire_of(http.path)
        request = Request(wire, http.path, dict(http.query), headers, json.loads(raw), len(raw))
        self.requests.append(request)
        if request.key != self.key:
            return self._refuse(401, "invalid_api_key", "Incorrect API key provided.")
        if request.model not in self.prices:
            return self._refuse(404, "model_not_found", f"`{request.model}` does not exist.")
        try:
            items = self._input(request.body) if wire == "responses" else _items(request.body)
        except UnknownId as unknown:
            return self._refuse(404, None, f"Item with id '{unknown}' not found.")
        answer = self._answer(request, items)
        self._charge(request, answer)
        if wire == "responses":
            reply = self._response(request, items, answer)
            events = _response_events(reply)
        elif wire == "anthropic":
            reply = _message(request, answer)
            events = provider_wires.STREAMS[wire](request, reply)
        else:
            reply = _completion(request, answer)
            events = provider_wires.STREAMS["chat"](request, reply)
        try:
            return await _send(http, events if request.streamed else reply, answer.delay)
        except ConnectionError:
            return web.Response()

    def _refuse(self, status, code, message):
        self.refused.append(message)
        error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
        return web.json_response({"error": error}, status=status)

    def _input(self, body):
        given = body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        previous = body.get("previous_response_id")
        try:
            earlier = self._conversations[previous] if previous else []
            stored = ("item_reference", "reasoning")
            return earlier + [self._items[i["id"]] if i.get("type") in stored else i for i in given]
        except KeyError as error:
            raise UnknownId(*error.args) from None

    def _answer(self, request, items):
        answer = self.model(_prompt(request.body, items))
        reasons = not request.model.endswith("-mini")
        reasoning = random.randint(20, 400) if reasons else 0
        sent = [request.body.get("instructions"), request.body.get("tools"), items]
        tokens = len(json.dumps(sent)) // 5 + sum(self._thought.get(i.get("id"), 0) for i in items)
        return replace(
            answer,
            input=tokens,
            cached=random.choice([0, tokens // 256 * 128]),
            output=len(json.dumps(answer.tools or answer.text)) // 4 + reasoning,
            reasoning=reasoning,
            # The ranges overlap, so a small guardrail model usually wins its race, but not always.
            delay=random.uniform(0.03, 0.3) if reasons else random.uniform(0.005, 0.1),
        )

    def _response(self, request, items, answer):
        reply = provider_wires.whole(request, answer) | {"id": _id("resp")}
        for item in reply["output"]:
            item |= {"id": _id("msg"), "status": "completed"}
            if item["type"] == "function_call":
                item |= {"id": _id("fc"), "call_id": _id("call")}
        if answer.reasoning:
            thought = {"type": "reasoning", "id": _id("rs"), "summary": []}
            if "reasoning.encrypted_content" in (request.body.get("include") or ()):
                thought["encrypted_content"] = random.randbytes(2 * answer.reasoning).hex()
            if (request.body.get("reasoning") or {}).get("summary"):
                thought["summary"] = [{"type": "summary_text", "text": "Thinking it over."}]
            reply["output"].insert(0, thought)
            self._thought[thought["id"]] = answer.reasoning
        self._items |= {item["id"]: item for item in reply["output"]}
        self._conversations[reply["id"]] = items + reply["output"]
        return reply


def _id(prefix):
    return f"{prefix}_{uuid4().hex}"


def _items(body):
    """Chat Completions or Claude's messages, as Responses items."""
    items = []
    for message in body["messages"]:
        if message["role"] == "tool":
            items.append({"call_id": message["tool_call_id"], "output": message["content"]})
        elif calls := message.get("tool_calls"):
            items += [{"call_id": call["id"], **call["function"]} for call in calls]
        elif blocks := _tool_blocks(message):
            items += blocks
        else:
            items.append(message)
    return items


def _tool_blocks(message):
    items = []
    for block in message["content"] if isinstance(message["content"], list) else ():
        if block["type"] == "tool_use":
            items.append(
                {"call_id": block["id"], "name": block["name"], "arguments": block["input"]}
            )
        elif block["type"] == "tool_result":
            items.append({"call_id": block["tool_use_id"], "output": block["content"]})
    return items


def _message(request, answer):
    reply = provider_wires.whole(request, answer) | {"id": _id("msg")}
    for block in reply["content"]:
        if block["type"] == "tool_use":
            block["id"] = _id("toolu")
    return reply


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _prompt(body, items):
    said, names, results = [], {}, {}
    for item in items:
        if item.get("role") == "user":
            said.append(_text(item["content"]))
            results = {}
        elif "arguments" in item:
            names[item["call_id"]] = item["name"]
        elif "output" in item:
            results[names[item["call_id"]]] = _text(item["output"])
    tools = [tool.get("function", tool)["name"] for tool in body.get("tools") or ()]
    schema = (body.get("text") or {}).get("format", {}).get("schema", {})
    return Prompt(said, results, tools, list(schema.get("properties", ())))


def _completion(request, answer):
    reply = provider_wires.whole(request, answer) | {"id": _id("chatcmpl")}
    for call in reply["choices"][0]["message"].get("tool_calls", ()):
        call["id"] = _id("call")
    return reply


def _response_events(reply):
    """Every event of the real stream, since frameworks build their items from them."""
    start = {**reply, "status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": start}), ("in_progress", {"response": start})]
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty, middle = item, []
        if item["type"] == "message":
            (part,) = item["content"]
            at |= {"content_index": 0, "logprobs": []}
            text, size = part["text"], random.randint(3, 12)
            pieces = [text[n : n + size] for n in range(0, len(text), size)]
            empty = {**item, "status": "in_progress", "content": []}
            middle = [
                ("content_part.added", {**at, "part": {**part, "text": ""}}),
                *(("output_text.delta", {**at, "delta": piece}) for piece in pieces),
                ("output_text.done", {**at, "text": text}),
                ("content_part.done", {**at, "part": part}),
            ]
        elif item["type"] == "function_call":
            empty = {**item, "status": "in_progress", "arguments": ""}
            middle = [
                ("function_call_arguments.delta", {**at, "delta": item["arguments"]}),
                ("function_call_arguments.done", {**at, "arguments": item["arguments"]}),
            ]
        elif item["summary"]:
            (part,) = item["summary"]
            at |= {"summary_index": 0}
            empty = {**item, "summary": []}
            middle = [
                ("reasoning_summary_part.added", {**at, "part": {**part, "text": ""}}),
                ("reasoning_summary_text.delta", {**at, "delta": part["text"]}),
                ("reasoning_summary_part.done", {**at, "part": part}),
            ]
        events += [
            ("output_item.added", {"output_index": index, "item": empty}),
            *middle,
            ("output_item.done", {"output_index": index, "item": item}),
        ]
    events.append(("completed", {"response": reply}))
    for number, (name, data) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number, **data}


async def _send(http, reply, delay):
    """A whole reply comes after the delay. A stream opens at once, and its end comes after it."""
    if isinstance(reply, dict):
        await asyncio.sleep(delay)
        return web.json_response(reply)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(http)
    for number, event in enumerate(reply):
        await asyncio.sleep(delay if number == 1 else 0)
        await response.write(provider_wires._event(event))
    return response
