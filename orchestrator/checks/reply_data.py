"""A reply as the JSON that `json` checks run on."""

import json
import re
from contextlib import suppress
from typing import Any

from orchestrator.serial import to_json
from orchestrator.transcript import Reply, ToolCall, Turn

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)\n```\s*", re.DOTALL)


def reply_data(turn: Turn, session_id: str = "") -> dict[str, Any]:
    """The reply's own fields, and `generatedData` in Agentforce's shape.

    What the bot does not report is left out, so that no path can match it.
    """
    reply = turn.reply or Reply()
    generated: dict[str, Any] = {
        "outcome": reply.text,
        "generatedResponse": reply.text,
        "sessionId": session_id,
    }
    data: dict[str, Any] = {
        "text": reply.text,
        "outcome": reply.outcome,
        "reason": reply.reason,
        "action": reply.action,
    }
    if reply.topic is not None:
        data["topic"] = generated["topic"] = reply.topic
    if reply.widgets is not None:
        data["widgets"] = list(reply.widgets)
    if reply.tool_calls is not None:
        calls = [_call(call) for call in reply.tool_calls]
        timed = list(zip(calls, (call.latency_ms for call in reply.tool_calls), strict=True))
        data["tool_calls"] = [call | _if_known("latency_ms", ms) for call, ms in timed]
        invoked = [{"function": call} | _if_known("executionLatency", ms) for call, ms in timed]
        generated["actionsSequence"] = [call["name"] for call in calls]
        generated["invokedActions"] = [invoked] if invoked else []
    fenced = _FENCED.fullmatch(reply.text)
    with suppress(ValueError, RecursionError):
        data["json"] = _parse(fenced[1] if fenced else reply.text)
    return dict(json.loads(to_json({**data, "generatedData": generated})))


def _call(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "input": _opened(call.input), "output": _opened(call.output)}


def _opened(value: Any) -> Any:
    """Providers carry a tool's arguments and result as JSON text; a path should reach inside."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _parse(value)
    return value


def _parse(text: str) -> Any:
    return json.loads(text, parse_constant=_not_json)


def _not_json(word: str) -> None:
    raise ValueError(word)


def _if_known(key: str, value: float | None) -> dict[str, float]:
    return {} if value is None else {key: value}
