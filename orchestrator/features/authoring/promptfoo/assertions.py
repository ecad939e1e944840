"""Each promptfoo assertion that has an equal here, as the keys of an `expect`."""

import csv
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.checks.json_paths import is_reference
from orchestrator.checks.returns import as_number
from orchestrator.checks.structured import ONLY_JSON
from orchestrator.core.lenient_json import mapping
from orchestrator.features.authoring.promptfoo.suite import NotImportable, listed
from orchestrator.features.authoring.promptfoo.templates import as_text

Check = tuple[str, Any]  # a key of `expect`, and one item for it

_JUDGED = ("llm-rubric", "model-graded-closedqa", "g-eval", "factuality", "model-graded-factuality")
_SCORED = ("llm-rubric", "g-eval")  # those whose `threshold` promptfoo applies
_CONTAINS = re.compile(r"(i?)contains(-any|-all)?")
_REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
_IN_CLASS = re.compile(r"(-?)(\\.)", re.DOTALL)
_ASCII_RANGES = {
    r"\d": "0-9",
    r"\w": "_A-Za-z0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\W": r"\x00-/:-@\[-^`{-\U0010ffff",
}
_CODE = ("ruby", "webhook")
# Our `$.json` also reads JSON in a code fence, or beside a sentence.
_UNFENCED: Check = ("matches", ONLY_JSON)


def checks_for(assertion: Mapping[str, Any]) -> list[Check]:
    """Raises NotImportable where there is no equal. The assertion's value is already filled in."""
    written, value = str(assertion.get("type")).lower(), assertion.get("value")
    kind = written.removeprefix("not-")
    is_not = kind != written
    if assertion.get("normalizeUnicode"):
        raise NotImportable("it compares the texts after `normalizeUnicode`")
    if kind == "g-eval" and len(listed(value)) > 1:
        raise NotImportable("it passes on the mean of several scores")
    if found := _CONTAINS.fullmatch(kind):
        return list(_contains(_texts(value, split=bool(found[2])), found[1], found[2], is_not))
    if kind == "equals" and isinstance(value, dict | list) and not is_not:
        return [("json", {"path": "$.json", "equals": value}), _UNFENCED]
    if kind in ("equals", "starts-with"):
        [text] = _texts(value)
        pattern = rf"\A{_escaped(text)}" + (r"\Z" if kind == "equals" else "")
        exact = _exact(kind.replace("-", ""), text, pattern)
        return [("not_matches", pattern) if is_not else exact]
    if kind == "regex":
        pattern = _from_javascript(_texts(value)[0])
        return [("not_matches", pattern) if is_not else _matching(pattern)]
    if kind in _JUDGED:
        if assertion.get("rubricPrompt"):
            raise NotImportable("it is graded by its own `rubricPrompt`")
        if kind.endswith("factuality") and assertion.get("factuality"):
            raise NotImportable("`options.factuality` changes which answers pass")
        least = as_number(assertion.get("threshold")) if kind in _SCORED else None
        return [("criteria", _criterion(kind, text, least, is_not)) for text in _rubrics(value)]
    if kind == "trajectory:tool-used" and not isinstance(value, dict) and "*" not in str(value):
        return [("not_tools" if is_not else "tools", name) for name in _texts(value, split=True)]
    if written == "is-json" and not value:
        return [("json", {"path": "$.json", "equals": "$.json", "label": "is JSON"}), _UNFENCED]
    if written == "latency" and (most := as_number(assertion.get("threshold"))):
        return [("max_latency_ms", most)]
    if written == "word-count":
        return list(_word_count(value))
    raise NotImportable("it is code" if kind in _CODE else "it has no equal here")


def expect_of(checks: list[Check]) -> dict[str, Any]:
    """The checks as one `expect`."""
    expect: dict[str, Any] = {}
    for key, item in checks:
        if item not in expect.setdefault(key, []):
            expect[key].append(item)
    if limits := expect.get("max_latency_ms"):
        expect["max_latency_ms"] = min(limits)
    if criteria := expect.get("criteria"):
        numbered = "".join(f"\n{n}. {text}" for n, text in enumerate(criteria, 1))
        expect["criteria"] = f"All of these hold:{numbered}" if criteria[1:] else criteria[0]
    return expect


def _contains(texts: list[str], any_case: str, how: str | None, is_not: bool) -> Iterator[Check]:
    flag = "(?i)" if any_case else ""
    patterns = [_escaped(text) for text in texts]
    if texts[1:] and how == "-any" and not is_not:
        yield _matching(flag + "|".join(patterns))
    elif texts[1:] and how == "-all" and is_not:
        yield "not_matches", flag + r"(?s)\A" + "".join(f"(?=.*{each})" for each in patterns)
    elif any_case and is_not:
        yield from (("not_contains", text) for text in texts)
    elif any_case:
        yield from (_matching(flag + pattern) for pattern in patterns)
    else:
        for text, pattern in zip(texts, patterns, strict=True):
            yield ("not_matches", pattern) if is_not else _exact("contains", text, pattern)


def _exact(operator: str, text: str, pattern: str) -> Check:
    if is_reference(text):
        return _matching(pattern)
    return "json", {"path": "$.text", operator: text}


def _matching(pattern: str) -> Check:
    return "json", {"path": "$.text", "matches": pattern}


def _from_javascript(pattern: str) -> str:
    """In JavaScript, `$` allows no line break after it, and `\\w`, `\\d` and `\\b` are ASCII."""
    if re.match(r"\(\?[a-z]+\)", pattern):  # flags, which show that it was not written for it
        return pattern
    return _REGEX_TOKEN.sub(lambda found: _python_token(found[0]), pattern)


def _python_token(token: str) -> str:
    if token.startswith("["):
        return _IN_CLASS.sub(_class_member, token)
    if token in _ASCII_RANGES:
        negation = "^" if token.isupper() else ""
        return f"[{negation}{_ASCII_RANGES[token.lower()]}]"
    return {"$": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}.get(token, token)


def _class_member(found: re.Match[str]) -> str:
    if found[2] not in _ASCII_RANGES:
        return found[0]
    hyphen = r"\-" if found[1] else ""  # which would otherwise start a range
    return hyphen + _ASCII_RANGES[found[2]]


def _escaped(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and hyphens readable."""
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text)


def _texts(value: Any, *, split: bool = False) -> list[str]:
    if split and isinstance(value, str):
        row = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
        value = [cell.strip() for cell in row if cell.strip()]
    items = listed(value) if split else [value]
    if not items or any(item in (None, "") or isinstance(item, dict | list) for item in items):
        raise NotImportable("its value is not text")
    return [as_text(item) for item in items]


def _rubrics(value: Any) -> list[str]:
    if not value:
        raise NotImportable("it has no rubric")
    return [as_text(item).strip() for item in listed(value)]


def _criterion(kind: str, text: str, least: float | None, is_not: bool) -> str:
    if least:
        text += f"\nOn a scale from 0 to 1, the reply must score at least {least} on this."
    if kind.endswith("factuality"):
        text = f"The reply does not disagree with this, though it may say more or less: {text}"
    return f"The reply fails this test: {text}" if is_not else text


def _word_count(value: Any) -> Iterator[Check]:
    limits = mapping(value) or {"min": value, "max": value}
    least, most = as_number(limits.get("min")), as_number(limits.get("max"))
    if least is None and most is None:
        raise NotImportable("its value is not a number of words")
    if least:
        yield _matching(rf"\A\s*(?:\S+\s+){{{int(least) - 1}}}\S")
    if most is not None:
        yield "not_matches", rf"\A\s*(?:\S+\s+){{{int(most)}}}\S"
