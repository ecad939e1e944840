"""Agentforce's Testing Center CSV, rewritten as a classic test spec."""

import re
from typing import Any

from orchestrator.corpus.formats.agentforce import add_suite
from orchestrator.corpus.formats.translation import Translation
from orchestrator.documents.json_reader import read_json
from orchestrator.documents.problems import Problems
from orchestrator.documents.table import Row, Sheet, read_table
from orchestrator.documents.tree import Items, Located, Table
from orchestrator.documents.yaml_reader import read_yaml
from orchestrator.errors import BadInput, Diagnostic

_KEYS = {
    "utterance": "utterance",
    "expectedtopic": "expectedTopic",
    "expectedsubagent": "expectedTopic",
    "expectedaction": "expectedActions",
    "expectedactions": "expectedActions",
    "expectedresponse": "expectedOutcome",
    "expectedoutcome": "expectedOutcome",
    "conversationhistory": "conversationHistory",
}
_VARIABLE = re.compile(r"context[\s_-]*variable[\s_:-]+(.+)", re.IGNORECASE | re.DOTALL)


def add_sheet(content: bytes, into: Translation) -> None:
    sheet = read_table(content, into.file, lambda heading: _key(heading) is not None)
    header = Located(None, into.file, sheet.line)
    keys = [key for column in sheet.columns if (key := _key(column))]
    if "utterance" not in keys:
        raise BadInput(header.problem("has no `Utterance` column", "Add one, or correct its name."))
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise BadInput(header.problem(f"has two columns for {twice}", "Keep one."))
    for warning in sheet.warnings:
        into.note(1, warning.removeprefix(f"{into.file}: "))
    cases = Items()
    for row in sheet.rows:
        with into.problems.collect():
            cases.add(_case(sheet, row, into.file), row.line)
    if cases or not sheet.rows:
        add_suite(Located({"testCases": cases}, into.file, sheet.line), into)


def _key(heading: str) -> str | None:
    return _KEYS.get(re.sub(r"[\s_-]+", "", heading).lower())


def _case(sheet: Sheet, row: Row, file: str) -> Table:
    case, variables = Table(), []
    for number, (column, cell) in enumerate(zip(sheet.columns, row.cells, strict=True), 1):
        if not cell:
            continue
        key = _key(column)
        if variable := _VARIABLE.fullmatch(column):
            variables.append({"name": variable[1], "value": cell})
        elif key == "conversationHistory":
            case.put(key, _history(cell, file, row.line), row.line)
        else:
            case.put(key or column or f"column {number}", cell, row.line)
    if variables:
        case.put("contextVariables", variables, row.line)
    return case


def _history(cell: str, file: str, line: int) -> Any:
    """JSON, or the same with single quotes, as Python prints it."""
    problems = Problems()
    try:
        if '"role"' in cell:
            found = [read_json(cell.encode(), file, problems)]
        else:
            found = read_yaml(cell.encode(), file, problems)
        problems.raise_any()
    except BadInput as error:
        fix = 'Write it like [{"role": "user", "message": "Hi"}].'
        message = f"Conversation History: {error.diagnostics[0].message}"
        raise BadInput(Diagnostic(message, file, line, fix)) from None
    return _without_lines(found[0].value) if found else []


def _without_lines(value: Any) -> Any:
    """Lines inside a cell mean nothing in the file, so its values take their row's."""
    if isinstance(value, dict):
        return {key: _without_lines(item) for key, item in value.items()}
    return [_without_lines(item) for item in value] if isinstance(value, list) else value
