"""The index's tables, and the rows that a run's folder gives them. docs/history.md lists them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from orchestrator.errors import BadInput
from orchestrator.history.folder import RunFolder
from orchestrator.history.records import Attempted, Started
from orchestrator.spend import ZERO, Call

Row = dict[str, Any]

_LONGEST_FAILURE = 2000
_USD = "DECIMAL(24, 12)"
# Every table starts with these, so that most questions need no join.
_OF_THE_RUN = {
    "run_id": "VARCHAR",
    "started_at": "TIMESTAMP",
    "project": "VARCHAR",
    "command": "VARCHAR",
    "actor": "VARCHAR",
    "git_commit": "VARCHAR",
    "bot_version": "VARCHAR",
    "simulated": "BOOLEAN",
}
_OF_THE_ATTEMPT = {**_OF_THE_RUN, "scenario": "VARCHAR", "flow": "VARCHAR", "iteration": "INTEGER"}

TABLES: Mapping[str, Mapping[str, str]] = {
    "runs": {
        **_OF_THE_RUN,
        "state": "VARCHAR",
        "verdict": "VARCHAR",
        "estimate_usd": _USD,
        "real_usd": _USD,
        "simulated_usd": _USD,
        "saved_usd": _USD,
        "stopped": "VARCHAR",
        "corpus_turns": "BIGINT",
        "turn_cap": "BIGINT",
        "resumes": "VARCHAR",
    },
    "attempts": {
        **_OF_THE_ATTEMPT,
        "name": "VARCHAR",
        "kind": "VARCHAR",
        "tier": "VARCHAR",
        "fingerprint": "VARCHAR",
        "status": "VARCHAR",
        "reused": "BOOLEAN",
        "swept": "BOOLEAN",
        "duration_ms": "DOUBLE",
        "failures": "VARCHAR[]",
    },
    "calls": {
        **_OF_THE_ATTEMPT,
        "turn": "INTEGER",
        "role": "VARCHAR",
        "model": "VARCHAR",
        "usd": _USD,
        "basis": "VARCHAR",
        "reused": "BOOLEAN",
        "saved_usd": _USD,
        "input_tokens": "BIGINT",
        "cached_tokens": "BIGINT",
        "output_tokens": "BIGINT",
        "temperature": "DOUBLE",
    },
    "scores": {**_OF_THE_ATTEMPT, "kind": "VARCHAR", "metric": "VARCHAR", "score": "DOUBLE"},
}


def rows_of(folder: RunFolder, *, live: bool) -> Iterator[tuple[str, Row]]:
    """Each with its table. Only what this run did itself, not what it took over by resuming."""
    started = folder.started()
    if started is None:
        return
    run = {
        "run_id": folder.path.name,
        "started_at": _in_utc(started.at),
        "project": started.project,
        "command": started.command,
        "actor": started.actor,
        "git_commit": started.commit,
        "bot_version": started.bot_version,
        "simulated": started.simulated,
    }
    calls = folder.calls()
    yield "runs", {**run, **_totals(folder, started, calls, live)}
    flows = {}
    for record in folder.records(Attempted):
        result = record.result
        flows[result.id] = result.flow
        if record.carried:
            continue
        attempt: Row = {**run, "scenario": result.id, "flow": result.flow, "kind": result.kind}
        attempt["iteration"] = result.iteration
        own = ("name", "tier", "status", "reused", "swept", "duration_ms")
        details = {name: getattr(result, name) for name in own}
        details["failures"] = [text[:_LONGEST_FAILURE] for text in result.failures]
        yield "attempts", {**attempt, **details, "fingerprint": record.fingerprint}
        for metric, score in result.scores.items():
            if math.isfinite(score):
                yield "scores", {**attempt, "metric": metric, "score": score}
    for call in calls:
        flow = call.scenario and flows.get(call.scenario, call.scenario.partition("/")[0])
        yield "calls", {**run, **_call(call), "flow": flow}


def _totals(folder: RunFolder, started: Started, calls: list[Call], live: bool) -> Row:
    spent: dict[bool, Decimal] = defaultdict(Decimal)
    for call in calls:
        spent[call.simulated] += call.usd
    state = "finished" if folder.finished() else "running" if live else "killed"
    row = {
        "state": state,
        "estimate_usd": started.estimate_usd,
        "real_usd": spent[False],
        "simulated_usd": spent[True],
        "saved_usd": sum((call.saved_usd for call in calls), ZERO),
        "corpus_turns": started.corpus_turns,
        "turn_cap": started.turn_cap,
        "resumes": started.resumes[-1] if started.resumes else None,
    }
    with suppress(BadInput):  # a damaged plan: the money still counts
        summary = folder.run()
        row["stopped"] = summary.stopped
        if state == "finished" and started.command == "run":
            row["verdict"] = summary.verdict
        if summary.spent_usd is None:
            row["simulated_usd" if started.simulated else "real_usd"] = None
    return row


def _call(call: Call) -> Row:
    own = ("scenario", "iteration", "turn", "role", "model", "usd", "basis", "simulated")
    return {
        **{name: getattr(call, name) for name in (*own, "reused", "saved_usd", "temperature")},
        "input_tokens": call.usage.input,
        "cached_tokens": call.usage.cached,
        "output_tokens": call.usage.output,
    }


def _in_utc(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat()
