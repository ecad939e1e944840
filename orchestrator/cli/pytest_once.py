"""One run for a whole pytest session, whichever of its processes gets there first."""

import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from filelock import FileLock

from orchestrator.api.listener import Listener
from orchestrator.api.prepared import Prepared
from orchestrator.errors import BadInput
from orchestrator.events import AttemptFinished, Event
from orchestrator.outcome import Run
from orchestrator.plans import Plan, Refusal
from orchestrator.reports.attempt_screen import show_attempt
from orchestrator.reports.plan_screen import show_refusal
from orchestrator.reports.screen import Screen
from orchestrator.serial import document, from_json, to_json, write_whole

FOLDER = pytest.StashKey[Path]()  # which the session's processes share
_OUTCOME = "outcome.json"
_DIED = "The run did not finish, and is not started twice. See `orchestrator show`."
_REMOTE = "--scenarios needs its xdist workers on this machine. Nothing was spent."


@dataclass(frozen=True, slots=True)
class Outcome:
    run: Run | None = None
    problem: str = ""  # why there is no run
    evidence: Mapping[str, str] = field(default_factory=dict)  # of each red, by id


class _Evidence(Listener):
    def __init__(self, *, yes: bool) -> None:
        super().__init__(yes=yes)
        self.texts: dict[str, io.StringIO] = {}

    def event(self, event: Event) -> None:
        if isinstance(event, AttemptFinished) and event.attempt.result.failures:
            text = self.texts.setdefault(event.attempt.result.id, io.StringIO())
            show_attempt(Screen(text), event.attempt)


def run_once(folder: Path, prepared: Prepared, ids: Collection[str], *, yes: bool) -> Outcome:
    if not folder.is_dir():
        return Outcome(problem=_REMOTE)
    with FileLock(folder / "lock"):
        if outcome := outcome_in(folder):
            return outcome
        # If this process dies, the next must not pay for the same run again.
        _save(folder, Outcome(problem=_DIED))
        outcome = _run(prepared, ids, _Evidence(yes=yes))
        _save(folder, outcome)
    if outcome.run and outcome.run.interrupted:
        raise KeyboardInterrupt
    return outcome


def outcome_in(folder: Path) -> Outcome | None:
    try:
        return from_json(Outcome, json.loads((folder / _OUTCOME).read_bytes()))
    except FileNotFoundError:
        return None


def refusal_text(plan: Plan, refusal: Refusal) -> str:
    text = io.StringIO()
    show_refusal(Screen(text), plan, refusal)
    return text.getvalue().replace("orchestrator run --", "pytest --scenarios --").rstrip()


def _run(prepared: Prepared, ids: Collection[str], listener: _Evidence) -> Outcome:
    try:
        run = prepared.run(ids, listener)
    except BadInput as error:
        return Outcome(problem=str(error))
    if run.plan.refusal:
        return Outcome(problem=refusal_text(run.plan, run.plan.refusal))
    return Outcome(
        run, evidence={i: text.getvalue().rstrip() for i, text in listener.texts.items()}
    )


def _save(folder: Path, outcome: Outcome) -> None:
    write_whole(folder / _OUTCOME, to_json(document(outcome)))
