"""Outages that come as HTTP 200: a reply in which the model neither spoke nor chose to stop.

A refusal and a safety block are replies. So is a mock's, with no id, usage or finish reason.
"""

from typing import Any

from orchestrator.gateway.wires.failures import embedded_failure
from orchestrator.gateway.wires.protocol import Failure
from orchestrator.money.loose import Json, mapping, mappings, number, parse, text

HOLLOW = Failure("retry", "the reply holds no answer from the model")
_PARTS = ("choices", "candidates")
_ENDINGS = ("finish_reason", "finishReason", "stop_reason", "status")
_BAD_ENDINGS = ("error", "failed", "cancelled", "network_error", "insufficient_system_resource")


def outage_in(wire: str, body: bytes) -> Failure | None:
    """Of a whole 2xx reply."""
    reply = parse(body)
    chunks = mappings(reply) if wire == "gemini" and isinstance(reply, list) else [reply]
    if not chunks or not isinstance(chunks[0], dict):
        return Failure("retry", "the reply is not a JSON object, so a proxy may have sent it")
    failure = next(filter(None, map(reported_failure, chunks)), None)
    return failure or (None if any(has_answer(wire, chunk) for chunk in chunks) else HOLLOW)


def reported_failure(reply: Json) -> Failure | None:
    """What a reply or an event says went wrong, at its top or in any of its choices."""
    for part in (reply, *(part for key in _PARTS for part in mappings(reply.get(key)))):
        if failure := embedded_failure(part):
            return failure
        for key in _ENDINGS:
            if text(part.get(key)).lower() in _BAD_ENDINGS:
                return Failure("retry", f"the reply's {key} is {part[key]}")
    return None


def has_answer(wire: str, reply: Json) -> bool:
    match wire:
        case "chat":
            return any(
                choice.get("finish_reason") or _speaks(choice.get("message"))
                for choice in mappings(reply.get("choices"))
            )
        case "anthropic":
            return bool(mappings(reply.get("content")) or reply.get("stop_reason"))
        case "gemini":
            return bool(mapping(reply.get("promptFeedback")).get("blockReason")) or any(
                candidate.get("finishReason") or _speaks(candidate.get("content"))
                for candidate in mappings(reply.get("candidates"))
            )
        case "responses":
            wrote = number(mapping(reply.get("usage")).get("output_tokens"))
            return bool(mappings(reply.get("output")) or reply.get("incomplete_details") or wrote)
        case _:
            return bool(reply.get("data"))


def _speaks(message: Any) -> bool:
    fields = mapping(message).items()
    return any(value or (key, value) == ("content", "") for key, value in fields if key != "role")
