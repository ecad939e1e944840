"""Page actions, offered to the model as tools."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from orchestrator.gateway.dialogue import ToolSpec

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
