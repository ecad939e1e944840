"""Page actions: fitting a proposal to what was offered, and checking it."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.checks.expect import Expect
from orchestrator.checks.findings import judged, shown
from orchestrator.checks.values import as_number, same_json
from orchestrator.transcript import Action, Finding, Reply


def coerce(action: Action, offer: Mapping[str, Any]) -> Action:
    """The proposal as the page would receive it, by Jun's rules.

    Numeric text becomes a number, text is trimmed, an enum is matched ignoring case, and keys
    that the offer's `inputSchema` does not declare are dropped.
    """
    declared = (offer.get("inputSchema") or {}).get("properties")
    if not isinstance(declared, Mapping):
        return Action(action.name)
    fitted = {k: _fit(value, declared[k]) for k, value in action.input.items() if k in declared}
    return Action(action.name, fitted)


def _fit(value: Any, schema: Any) -> Any:
    if not isinstance(value, str) or not isinstance(schema, Mapping):
        return value
    text = value.strip()
    if schema.get("type") in ("number", "integer") and (number := as_number(text)) is not None:
        return int(number) if number == int(number) else number
    choices = schema.get("enum")
    if not isinstance(choices, list) or text in choices:
        return text
    return next((c for c in choices if str(c).casefold() == text.casefold()), text)


def check_action(expect: Expect, reply: Reply) -> Iterator[Finding]:
    wanted, proposed = expect.action, reply.action
    if wanted is None:
        return
    if proposed is None or proposed.name != wanted.name:
        got = f", got {proposed.name}" if proposed else " (no action proposed)"
        yield judged("action", False, f"action {wanted.name}", got)
        return
    given = proposed.input
    wrong = [k for k, v in wanted.input.items() if k not in given or not same_json(given[k], v)]
    inputs = " and ".join(f"{key} = {shown(wanted.input[key])}" for key in wrong or wanted.input)
    got = " and ".join(shown(given[key]) if key in given else f"no {key}" for key in wrong)
    description = f"action {wanted.name}" + (f" with {inputs}" if inputs else "")
    yield judged("action", not wrong, description, f", got {got}")
