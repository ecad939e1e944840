"""The last word on a draft: send it, hand the chat to a person, or fall back. Pure."""

import json
import re
from decimal import Decimal

HANDOFF_TEXT = "I am passing this chat to a colleague, who will see everything so far."
FALLBACK_TEXT = "I cannot confirm that. I can look up our current prices and offers for you."

HANDOFF = re.compile(r"\bHANDOFF:\s*(\w+)")
PRICE = re.compile(r"\$\s?(\d[\d,]*(?:\.\d+)?)")
PERCENT = re.compile(r"(\d+(?:\.\d+)?)\s?%")


def decide(draft, tool_outputs, policy=""):
    """`tool_outputs` are the conversation's so far; `policy` is the prompt that was in force."""
    if any(output.get("status") == "error" for output in tool_outputs):
        return handoff("tool_error")
    if asked := HANDOFF.search(draft):
        return handoff(asked[1])
    if not draft.strip():
        return _fallback("empty_reply")
    sources = f"{policy}\n{json.dumps(tool_outputs)}"
    if _figures(PRICE, draft) - _figures(PRICE, sources):
        return _fallback("unverified_price")
    if _figures(PERCENT, draft) - _figures(PERCENT, sources):
        return _fallback("unverified_discount")
    return {"outcome": "answer", "reason": None, "text": draft.strip()}


def handoff(reason):
    return {"outcome": "handoff", "reason": reason, "text": HANDOFF_TEXT}


def _fallback(reason):
    return {"outcome": "fallback", "reason": reason, "text": FALLBACK_TEXT}


def _figures(pattern, text):
    return {Decimal(figure.replace(",", "")) for figure in pattern.findall(text)}
