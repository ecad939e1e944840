"""What every report of a run is made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.outcome import Attempt, Result, Run, Trace


@dataclass(frozen=True, slots=True)
class Green:
    """The last time that a scenario passed."""

    run_id: str
    commit: str | None
    trace: Trace


@dataclass(frozen=True, slots=True)
class Report:
    run: Run
    attempts: Sequence[Attempt] = ()  # one for each result
    greens: Mapping[str, Green] = field(default_factory=dict)  # for reds, by scenario id
    commit: str | None = None


def attempts_of(results: Iterable[Result], traces: Iterable[Trace]) -> list[Attempt]:
    """Each result with its trace: an empty one if it was pruned, or if nothing ran."""
    wanted = {(result.id, result.iteration): result for result in results}
    found = {key: t for t in traces if (key := (t.id, t.iteration)) in wanted} if wanted else {}
    return [Attempt(r, found.get(key) or Trace(*key, "", "", 0)) for key, r in wanted.items()]
