"""A cost-governed scenario runner. The names in `__all__` are public; all else is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.api.budget import assert_within_budget
    from orchestrator.api.public import plan, run
    from orchestrator.money.tokens import count_tokens
    from orchestrator.transcript import Reply, Session

__all__ = ["Reply", "Session", "assert_within_budget", "count_tokens", "plan", "run"]

_HOMES = {
    "Reply": "transcript",
    "Session": "transcript",
    "assert_within_budget": "api.budget",
    "count_tokens": "money.tokens",
    "plan": "api.public",
    "run": "api.public",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    return getattr(import_module(f"orchestrator.{_HOMES[name]}"), name)
