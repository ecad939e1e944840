"""The metrics that a scenario can ask for, and how they are written."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from orchestrator.checks.values import as_number
from orchestrator.documents.scalars import Invalid
from orchestrator.documents.tree import describe, is_blank, is_null
from orchestrator.errors import did_you_mean

TOP_SCORE = 5
SCORED = ("coherence", "completeness", "conciseness", "instruction_adherence", "factuality")
METRICS = (*SCORED, "latency")


def _thresholds(given: Any) -> Any:
    """A name, a list of names, or a map of name to threshold. A list may hold such maps."""
    if is_blank(given):
        return given
    found: dict[str, float | None] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        for written, value in item.items() if isinstance(item, Mapping) else [(item, None)]:
            name = _name(written)
            if name in found:
                raise Invalid(f"has {name} twice", "Keep one.")
            found[name] = None if value is None else _threshold(name, value)
    return found


def _name(written: Any) -> str:
    name = str(written).strip().lower().replace(" ", "_").replace("-", "_")
    if name not in METRICS:
        fix = did_you_mean(name, METRICS) or f"The metrics are {', '.join(METRICS)}."
        raise Invalid(f"there is no metric {describe(written)}", fix)
    return name


def _threshold(name: str, value: Any) -> float | None:
    if is_blank(value):
        raise Invalid("has no value", "Give it a threshold, or write null to only report it.", name)
    if is_null(value):
        return None
    number = as_number(value)
    if name == "latency":
        if number is None or number <= 0:
            raise Invalid(f"must be milliseconds above 0, got {describe(value)}", key=name)
    elif number is None or not 0 < number <= TOP_SCORE:
        fix = "Every reply scores 0 or more. Write null to only report it." if number == 0 else None
        raise Invalid(f"must be a score above 0, up to 5, got {describe(value)}", fix, name)
    return float(number)


_NAME = {"enum": list(METRICS)}
_MAP = {
    "type": "object",
    "propertyNames": _NAME,
    "additionalProperties": {"type": ["number", "null"]},
}
# Name to threshold: the least score, or for latency the most milliseconds. None only reports.
Metrics = Annotated[
    dict[str, float | None],
    BeforeValidator(_thresholds),
    WithJsonSchema({"anyOf": [_NAME, _MAP, {"type": "array", "items": {"anyOf": [_NAME, _MAP]}}]}),
]
