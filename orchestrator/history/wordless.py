"""A run's journal and summary without the texts that may quote a conversation.

They are what `transcripts: false` shares, and what `history prune` keeps.
"""

import re
from collections import defaultdict
from typing import Any

from orchestrator.core.lenient_json import mapping, parse
from orchestrator.core.serialization import to_line
from orchestrator.history.run_folder import JOURNAL, SUMMARY, RunFolder

_NOT_KEPT = "(the details are not kept)"
# What a result keeps. Any other field may quote the bot, so a new one is left out until listed.
_RESULT_FIELDS = (
    "id",
    "name",
    "flow",
    "kind",
    "tier",
    "iteration",
    "status",
    "spent_usd",
    "reused",
    "swept",
    "duration_ms",
    "scores",
)
_QUOTATION = re.compile(r'".*"', re.DOTALL)


def without_words(folder: RunFolder) -> dict[str, bytes]:
    """The new content of the journal and the summary, by name, as far as they exist."""
    checks: dict[tuple[Any, Any], list[str]] = defaultdict(list)
    for trace in folder.traces():
        for finding in trace.findings:
            if finding.status in ("failed", "errored"):
                where = f" in turn {finding.turn}" if finding.turn else ""
                line = f"{finding.check} {finding.status}{where} {_NOT_KEPT}"
                checks[trace.id, trace.iteration].append(line)
    contents = {}
    if (folder.path / JOURNAL).exists():
        lines = []
        for written in (folder.path / JOURNAL).read_bytes().splitlines(keepends=True):
            record = mapping(parse(written))
            if record and record.get("event") != "notice":
                stripped = _stripped(record, checks)
                lines.append(written if stripped == record else to_line(stripped))
        contents[JOURNAL] = b"".join(lines)
    if (folder.path / SUMMARY).exists():
        summary = mapping(parse((folder.path / SUMMARY).read_bytes()))
        contents[SUMMARY] = to_line(_stripped(summary, checks))
    return contents


def _stripped(value: Any, checks: dict[tuple[Any, Any], list[str]]) -> Any:
    if isinstance(value, list):
        return [_stripped(item, checks) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("failures"), list) and "iteration" in value:
        failures = value["failures"]
        if not all(str(each).endswith(_NOT_KEPT) for each in failures):
            failures = checks.get((value.get("id"), value["iteration"])) or [
                f"{value.get('status')} {_NOT_KEPT}"
            ]
        kept = {name: value[name] for name in _RESULT_FIELDS if name in value}
        return {**kept, "failures": failures, "notes": []}
    stripped: dict[str, Any] = {}
    for key, item in value.items():
        if key == "notes" and isinstance(item, list):
            stripped[key] = []
        elif key == "stopped" and isinstance(item, str):
            stripped[key] = f"The run stopped early {_NOT_KEPT}."
        elif key in ("miss", "reason", "caveats", "failing"):
            stripped[key] = _unquoted(item)
        else:
            stripped[key] = _stripped(item, checks)
    return stripped


def _unquoted(value: Any) -> Any:
    """Our own sentences about a changed request, without what they quote of it."""
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return _QUOTATION.sub('"..."', value) if isinstance(value, str) else value
