"""Matching what a function returned."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.checks.findings import shown
from orchestrator.checks.values import same_json
from orchestrator.transcript import Finding


def check_returns(expected: Any, actual: Any) -> list[Finding]:
    differences = [
        Finding("returns", "failed", text) for text in _differences(expected, actual, "")
    ]
    return differences or [Finding("returns", "passed", shown(expected))]


def _differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    """A map needs only the keys that are expected. An empty one would match any, so is exact."""
    if expected and isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key, value in expected.items():
            inner = f"{path}.{key}" if path else key
            if key in actual:
                yield from _differences(value, actual[key], inner)
            else:
                yield f"expected {inner} {shown(value)}, but it is missing from {shown(actual)}"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for n, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(*pair, f"{path}[{n}]")
    elif not same_json(expected, actual):
        yield f"expected {path or 'it to return'} {shown(expected)}, got {shown(actual)}"
