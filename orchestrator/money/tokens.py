"""The input tokens that a provider would bill for a request."""

from typing import Any

from orchestrator.money.counters import Counter, counter_for, family_name
from orchestrator.money.layouts.openai import count_chat

__all__ = ["Counter", "count_tokens", "counter_for"]


def count_tokens(request: dict[str, Any], model: str) -> int:
    return count_chat(request, family_name(model), counter_for(model).count)
