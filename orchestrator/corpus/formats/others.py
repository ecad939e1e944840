"""Recognises the test files of tools whose files do not run as they are."""

import re
from typing import Any

from orchestrator.corpus.formats.translation import NotATest

PROMPTFOO = NotATest("it is a promptfoo file; convert it with `orchestrator import`")
DEEPEVAL = NotATest("it is a DeepEval data set")
QUESTIONS = NotATest("it has no `Utterance` column; `orchestrator import` converts questions")
_RASA = NotATest("it is a Rasa file")
_ADK = NotATest("it is an evaluation file of Google's ADK")

_PROMPTFOO_COLUMN = re.compile(r'(^|[,;\t|])[ "]*__expected', re.MULTILINE | re.IGNORECASE)
_DEEPEVAL_COLUMN = re.compile(r"\b(actual_output|retrieval_context|expected_outcome)\b")

# Keys that together tell a tool: of a file's top map, and of an item of its list.
_MAPS = (
    *(({key}, PROMPTFOO) for key in ("prompts", "defaultTest", "redteam")),
    *(({a, b}, PROMPTFOO) for a in ("tests", "scenarios") for b in ("providers", "targets")),
    ({"vars", "assert"}, PROMPTFOO),
    *(({key}, _RASA) for key in ("stories", "nlu")),
    ({"version", "rules"}, _RASA),
    *(({key}, _ADK) for key in ("eval_cases", "evalCases", "eval_set_id")),
    ({"goldens"}, DEEPEVAL),
)
_ITEMS = (
    *(({key}, PROMPTFOO) for key in ("vars", "assert")),
    ({"test_case", "steps"}, _RASA),
    ({"query", "expected_tool_use"}, _ADK),
    ({"name", "data", "initial_session"}, _ADK),
    *(({"input", key}, DEEPEVAL) for key in ("expected_output", "actual_output")),
    ({"input", "retrieval_context"}, DEEPEVAL),
    ({"scenario", "expected_outcome"}, DEEPEVAL),
)


def tool_of(value: Any) -> NotATest | None:
    """The tool that a YAML or JSON document is for."""
    if isinstance(value, dict):
        if isinstance(tests := value.get("tests"), str) and tests.startswith("file://"):
            return PROMPTFOO
        found = next((tool for keys, tool in _MAPS if keys <= value.keys()), None)
        lists = (value.get(key) for key in ("tests", "test_cases"))
        return found or next((tool_of(each) for each in lists if isinstance(each, list)), None)
    items = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
    if any("message" in item or "messages" in item for item in items):
        return None  # scenarios, one of which has a wrong key
    return next((tool for item in items[:5] for keys, tool in _ITEMS if keys <= item.keys()), None)


def tool_of_table(start: str) -> NotATest | None:
    """The tool that a table is for, from its first lines."""
    if _PROMPTFOO_COLUMN.search(start):
        return PROMPTFOO
    return DEEPEVAL if _DEEPEVAL_COLUMN.search(start.partition("\n")[0]) else None
