"""Each scenario's recent past in one small file, so that planning does not slow as runs pile up."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.history.folder import RunFolder
from orchestrator.history.home import Home
from orchestrator.history.records import Attempted, Started
from orchestrator.planning.figures import Measurement, Risk, mean_of
from orchestrator.serial import FORMAT, document, fingerprint, from_json, to_json, write_whole

_SAMPLES_KEPT = 5
_MARKS_KEPT = 40
_RECENT = 3


class Mark(NamedTuple):
    """One attempt that reached a verdict."""

    run_id: str
    passed: bool
    reused: bool  # it repeats an earlier reply, so it says nothing new about flakiness
    bot_version: str
    fingerprint: str
    commit: str | None


@dataclass(frozen=True, slots=True)
class Past:
    marks: tuple[Mark, ...] = ()  # oldest first
    samples: tuple[tuple[str, Measurement], ...] = ()  # with the id of the run

    @property
    def risk(self) -> Risk:
        recently_red = not all(mark.passed for mark in self.marks[-_RECENT:])
        return Risk(recently_red, self.marks[-1].run_id if self.marks else "")

    @property
    def measurement(self) -> Measurement | None:
        return mean_of([sample for _, sample in self.samples]) if self.samples else None


@dataclass(frozen=True, slots=True)
class _Digest:
    runs: tuple[str, ...] = ()
    scenarios: Mapping[str, Past] = field(default_factory=dict)


def read_pasts(home: Home, project: str, *, simulated: bool) -> Mapping[str, Past]:
    """By scenario id. Simulated and real runs never inform each other."""
    present = home.run_ids()
    if not present:
        return {}
    path = home.cache / f"digest-{FORMAT}-{fingerprint([project, simulated])}.json"
    try:
        digest = from_json(_Digest, json.loads(path.read_bytes()))
    except (OSError, ValueError):
        digest = _Digest()
    if not set(digest.runs) <= set(present):
        digest = _Digest()
    folded = set(digest.runs)
    new = [i for i in present if i not in folded and not home.is_live(i)]
    if not new:
        return digest.scenarios

    pasts = dict(digest.scenarios)
    for run_id in new:
        folder = RunFolder(home.runs / run_id)
        started = folder.started()
        if started and (started.project, started.simulated) == (project, simulated):
            for record in folder.records(Attempted):
                if not record.carried and record.result.status in ("passed", "failed"):
                    past = pasts.get(record.result.id, Past())
                    pasts[record.result.id] = _with(past, started, record)
    with suppress(OSError):
        write_whole(path, to_json(document(_Digest((*digest.runs, *new), pasts))))
    return pasts


def _with(past: Past, started: Started, record: Attempted) -> Past:
    result = record.result
    mark = Mark(
        started.run_id,
        result.status == "passed",
        result.reused,
        started.bot_version,
        record.fingerprint,
        started.commit and started.commit[:7],
    )
    samples = past.samples
    sample = record.measurement
    if sample and not (result.reused and samples and samples[-1][1] == sample):
        samples = tuple(sorted((*samples, (started.run_id, sample)), key=lambda pair: pair[0]))
    # Sorted, because a teammate's run can arrive after a later one of ours.
    marks = sorted((*past.marks, mark), key=lambda each: each.run_id)
    return Past(tuple(marks[-_MARKS_KEPT:]), samples[-_SAMPLES_KEPT:])
