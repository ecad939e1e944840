"""Reading a run's folder, finished or not."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput, Diagnostic
from orchestrator.events import Held, Released, Settled
from orchestrator.history.records import Attempted, Finished, Planned, R, Started, decode
from orchestrator.history.summary import summarise
from orchestrator.history.tally import Tally, calls_in
from orchestrator.outcome import Run, Trace
from orchestrator.serial import FORMAT, from_json
from orchestrator.spend import Call

JOURNAL = "journal.jsonl"
SUMMARY = "summary.json"
RESULTS = "results.jsonl"
TRACES = "traces.jsonl"
CONFIG = "config.yaml"
REPLIES = "replies.jsonl"  # paid replies, kept only while the run can be resumed
COMPARISONS = "replay.json"  # customers' own words, so it is never pushed

RECORD = (JOURNAL, SUMMARY, RESULTS, TRACES, CONFIG)

_TAIL_BYTES = 512


def is_part_of_a_run(file: Path) -> bool:
    """As after --output-dir, which can put a run's folder among the project's files."""
    return file.name in RECORD and (file.parent / JOURNAL).exists()


@dataclass(frozen=True, slots=True)
class RunFolder:
    path: Path

    def records(self, *kinds: type[R]) -> Iterator[R]:
        return decode(self._lines(JOURNAL), *kinds)

    def started(self) -> Started | None:
        return next(self.records(Started), None)

    def planned(self) -> Planned | None:
        return next(self.records(Planned), None)

    def finished(self) -> Finished | None:
        try:
            with (self.path / JOURNAL).open("rb") as journal:
                journal.seek(max(journal.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                return next(decode(journal.read().splitlines()[-1:], Finished), None)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def calls(self) -> list[Call]:
        """This run's own calls, without those of a run that it resumes."""
        return calls_in(self.records(Held, Released, Settled))

    def ancestors(self) -> Sequence["RunFolder"]:
        started = self.started()
        return [RunFolder(self.path.parent / i) for i in (started.resumes if started else ())]

    def traces(self, scenario_id: str | None = None) -> Iterator[Trace]:
        for line in self._lines(TRACES):
            try:
                data = json.loads(line)
                if scenario_id in (None, data["id"]):
                    yield from_json(Trace, data)
            except (ValueError, KeyError, TypeError):
                continue

    def run(self) -> Run:
        """The summary, or what the journal says of a run that never wrote one."""
        try:
            data = json.loads((self.path / SUMMARY).read_bytes())
            newer = data["format"] > FORMAT
            if not newer:
                return from_json(Run, data)
        except (OSError, ValueError, KeyError, TypeError):
            newer = False
        if newer:
            fix = "Upgrade orchestrator to open it."
            raise BadInput(Diagnostic("a later release wrote this run", str(self.path), fix=fix))
        started, planned = self.started(), self.planned()
        if started is None or planned is None:
            raise BadInput(Diagnostic("this is not a run's folder", str(self.path)))
        results = [record.result for record in self.records(Attempted)]
        tally = Tally(call for folder in (*self.ancestors(), self) for call in folder.calls())
        plan, has_ended = planned.plan, self.finished() is not None
        stopped = None if has_ended else "The run is still going, or its process was killed."
        unmetered = not (plan.cap_is_hard or tally.calls)
        run = summarise(started, plan, results, tally, stopped=stopped, unmetered=unmetered)
        if has_ended:
            return run
        return replace(
            run, verdict="failed" if run.verdict == "failed" else "incomplete", resumable=True
        )

    def _lines(self, name: str) -> Iterator[bytes]:
        try:
            with (self.path / name).open("rb") as file:
                yield from file
        except (FileNotFoundError, NotADirectoryError):
            return
