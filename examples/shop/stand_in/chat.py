"""A Chat Completions request, taken apart."""

import json
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Chat:
    prompt: str
    said: list[str]  # by the customer, the latest last
    replies: list[str]
    tools: dict[str, dict]  # each tool's parameters
    facts: dict  # the prompt's `name: value` lines, and the result of this turn's tool
    has_result: bool


def read_chat(request):
    messages = request["messages"]

    def texts(role):
        return [m["content"] for m in messages if m["role"] == role and m.get("content")]

    prompt = "\n".join(texts("system"))
    facts = dict(re.findall(r"^(\w+): (.+)$", prompt, re.MULTILINE))
    has_result = messages[-1]["role"] == "tool"
    if has_result:
        facts |= json.loads(messages[-1]["content"])
    functions = [tool["function"] for tool in request.get("tools", ())]
    return Chat(
        prompt=prompt,
        said=texts("user"),
        replies=texts("assistant"),
        tools={function["name"]: function.get("parameters", {}) for function in functions},
        facts=facts,
        has_result=has_result,
    )
