"""Page actions, offered to the model as tools."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from orchestrator.gateway.dialogue import ToolSpec
from orchestrator.transcript import Action

Offer = Mapping[str, Any]


def by_tool_name(offers: Sequence[Offer], taken: Collection[str]) -> dict[str, Offer]:
    """An action's name may repeat, or be one that a provider refuses for a tool."""
    named: dict[str, Offer] = {}
    for offer in offers:
        name = base = re.sub(r"[^A-Za-z0-9_-]", "_", offer["name"])[:60]
        number = 1
        while name in named or name in taken:
            number += 1
            name = f"{base}_{number}"
        named[name] = offer
    return named


def action_spec(name: str, offer: Offer) -> ToolSpec:
    description = offer.get("description") or ""
    if about := {key: offer[key] for key in ("key", "context") if offer.get(key)}:
        description += f" {json.dumps(about, ensure_ascii=False)}"
    schema = {"type": "object", "properties": {}, **(offer.get("inputSchema") or {})}
    return ToolSpec(name, description, schema)


def proposed(offer: Offer, arguments: Mapping[str, Any]) -> Action:
    """The action with the inputs that its schema declares, each made to fit its type."""
    properties = (offer.get("inputSchema") or {}).get("properties") or {}
    declared = (name for name in arguments if name in properties)
    return Action(offer["name"], {n: _fitted(arguments[n], properties[n]) for n in declared})


def _fitted(value: Any, schema: Any) -> Any:
    if not isinstance(value, str) or not isinstance(schema, Mapping):
        return value
    text = value.strip()
    if schema.get("type") in ("number", "integer"):
        try:
            number = float(text)
        except ValueError:
            return text
        if math.isfinite(number):
            return int(number) if number.is_integer() else number
    options = (option for option in schema.get("enum") or () if isinstance(option, str))
    return next((option for option in options if option.casefold() == text.casefold()), text)
