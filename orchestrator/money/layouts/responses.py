"""A Responses request reaches the model as the same conversation in Chat's shape would."""

from typing import Any

from orchestrator.money.loose import Json, mapping, mappings, text


def as_chat(request: Json) -> Json:
    messages: list[dict[str, Any]] = []
    if instructions := request.get("instructions"):
        messages.append({"role": "system", "content": instructions})
    if words := text(request.get("input")):
        messages.append({"role": "user", "content": words})
    for item in mappings(request.get("input")):
        kind = text(item.get("type"))
        if kind.endswith("_call"):
            call = {"id": item.get("call_id"), "function": item}
            messages.append({"role": "assistant", "tool_calls": [call]})
        elif kind.endswith("_call_output"):
            answer = {"tool_call_id": item.get("call_id"), "content": item.get("output")}
            messages.append({"role": "tool", **answer})
        elif "role" in item:
            messages.append(dict(item))
    form = mapping(mapping(request.get("text")).get("format"))
    return {
        "messages": messages,
        "tools": [{"function": tool} for tool in mappings(request.get("tools")) if "name" in tool],
        "tool_choice": request.get("tool_choice"),
        "response_format": {"json_schema": form if "schema" in form else None},
    }
