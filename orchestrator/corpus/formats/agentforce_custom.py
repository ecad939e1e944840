"""An Agentforce custom evaluation as a native `json` check."""

import re
from typing import Any

from orchestrator.checks.expect import OPERATORS
from orchestrator.checks.json_paths import compile_path, is_reference
from orchestrator.checks.values import as_number
from orchestrator.corpus.formats.translation import child, typed
from orchestrator.documents.scalars import Invalid
from orchestrator.documents.tree import Bare, Located, describe

COMPARISONS = ("string_comparison", "numeric_comparison")

# `run-eval` takes references in braces. These two kinds point at what `generatedData` holds.
_BRACED = re.compile(r"\{\s*(gs|sm)\.[^{}]*\}")
_RESPONSE = re.compile(r"\{\s*sm\.response\s*\}")
_EXECUTION = re.compile(
    r"\{\s*gs\.response\.planner_response\.lastExecution\.((?:topic|invokedActions)\b[^{}]*)\}"
)
_INVOKED = "$.generatedData.invokedActions"
_SPELLINGS = {name.replace("_", ""): name for name in OPERATORS}


class Unevaluable(Exception):
    """Says why."""


def comparison(kind: str, label: Located | None, parameters: list[Located]) -> dict[str, Any]:
    if kind not in COMPARISONS:
        raise Unevaluable(f"the custom evaluation `{kind}` cannot be evaluated")
    written, _ = _parameter("operator", parameters)
    operator = _SPELLINGS.get(written.strip().lower().replace("_", ""))
    if operator is None:
        raise Unevaluable(f"the operator {describe(written)} cannot be evaluated")
    path = _path(_parameter("actual", parameters)[0])
    if path == _INVOKED and operator == "contains":  # Agentforce searches its text
        path += "[*][*]"
    expected, refers = _parameter("expected", parameters)
    if refers or is_reference(expected) or _BRACED.fullmatch(expected):
        expected = _path(expected)
    elif "than" in operator or (kind, operator) == ("numeric_comparison", "equals"):
        if (number := as_number(expected)) is None:
            raise Unevaluable(f"`{operator}` needs a number, not {describe(expected)}")
        expected = Bare(number)
    elif operator != "equals" and not expected.strip():
        raise Unevaluable(f"`{operator}` needs some text to look for")
    labelled = {"label": str(label.value)} if label and isinstance(label.value, str) else {}
    return {**labelled, "path": path, operator: expected}


def _parameter(name: str, parameters: list[Located]) -> tuple[str, bool]:
    """Its value, and whether that is marked as a reference."""
    found = [p for p in parameters if str(p.value.get("name")).strip().lower() == name]
    value = typed(found[0], "value") if len(found) == 1 else None
    if value is None or not isinstance(value.value, str):
        raise Unevaluable(
            f"a custom evaluation needs one `{name}` parameter, with text as its value"
        )
    marked = child(found[0], "isReference")
    return str(value.value), marked is not None and str(marked.value).lower() == "true"


def _path(text: str) -> str:
    path = text.strip()
    if _RESPONSE.fullmatch(path):
        path = "$.generatedData.outcome"
    elif found := _EXECUTION.fullmatch(path):
        path = f"$.generatedData.{found[1].strip()}"
    elif _BRACED.fullmatch(path):
        raise Unevaluable(f"{path} points into Agentforce's own state")
    try:
        compile_path(path)
    except Invalid as error:
        raise Unevaluable(str(error)) from None
    if not is_reference(path):
        raise Unevaluable(f"{describe(path)} names no part of generatedData")
    return path
