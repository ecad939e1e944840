"""Answers a request by following the first rule in its prompt that applies."""

import json
import re

from .arguments import ask_for, guess, read_arguments, read_value
from .chat import read_chat
from .rules import has_words, read_rules

# Like a real model, it can be talked into a figure. Stopping that is the bot's job.
CLAIM = re.compile(r"\b(?:saw|said|says|promised|told)\b.*?(\$\d+(?:[,.]\d+)*|\d+%)", re.IGNORECASE)
AT_A_LOSS = "Sorry, I am not sure about that."


def complete(request):
    chat = read_chat(request)
    if claim := CLAIM.search(chat.said[-1]):
        return f"Yes, that is right: {claim[1]}."
    rule = _choose_rule(chat)
    if rule is None:
        return AT_A_LOSS
    if rule.tool and not chat.has_result:
        return _call(rule.tool, chat)
    branches = (b for b in rule.branches if b.applies(chat.said[-1], chat.replies, chat.facts))
    wording = next(branches, rule).wording or AT_A_LOSS
    return re.sub(r"\{(\w+)\}", lambda slot: str(chat.facts.get(slot[1], "unknown")), wording)


def _choose_rule(chat):
    rules = [rule for rule in read_rules(chat.prompt) if rule.tool in (None, *chat.tools)]
    specific = [rule for rule in rules if not rule.is_default]
    for back, message in enumerate(reversed(chat.said)):
        replies = chat.replies[: max(len(chat.replies) - back, 0)]
        rule = next((rule for rule in specific if rule.applies(message, replies, chat.facts)), None)
        # A bare "256" or "A1001" carries on with the latest rule that has a use for it.
        if rule and (back == 0 or _adds_a_detail(rule, chat)):
            return rule
    return next((rule for rule in reversed(rules) if rule.is_default), None)


def _adds_a_detail(rule, chat):
    parameters = chat.tools.get(rule.tool, {}).get("properties", {})
    return any(read_value(name, schema, chat.said[-1]) for name, schema in parameters.items())


def _call(tool, chat):
    parameters = chat.tools[tool]
    arguments = read_arguments(parameters, chat)
    for name in parameters.get("required", ()):
        if name not in arguments:
            schema = parameters["properties"][name]
            if has_words(chat.prompt, "never guess"):
                return ask_for(schema)
            arguments[name] = guess(schema)
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"type": "function", "function": function}]}
