"""What came of a replay. The fields are the keys of its JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from orchestrator.errors import ExitCode
from orchestrator.plans import Plan
from orchestrator.transcript import Outcome

Status = Literal["same", "changed", "errored", "not_run"]


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Comparison:
    id: str
    source: str  # file:line
    message: str
    status: Status
    reason: str
    baseline: Answer | None = None
    candidate: Answer | None = None
    judged: bool = False


@dataclass(frozen=True, slots=True)
class Replayed:
    baseline: str
    results: tuple[Comparison, ...]  # the most recent conversation first
    plan: Plan
    run_ids: tuple[str, ...]
    spent_usd: Decimal | None
    spent_by_role: Mapping[str, Decimal]
    simulated: bool
    reused_calls: int
    saved_usd: Decimal
    stopped: str | None
    interrupted: bool
    notes: tuple[str, ...]

    def count(self, *statuses: Status) -> int:
        return sum(result.status in statuses for result in self.results)

    def exit_code(self, *, fail_on_change: bool) -> ExitCode:
        if self.plan.refusal:
            return ExitCode.REFUSED
        if self.interrupted:
            return ExitCode.INTERRUPTED
        if fail_on_change and self.count("changed"):
            return ExitCode.FAILED
        undecided = self.count("errored", "not_run")
        if undecided == len(self.results) or (fail_on_change and undecided):
            return ExitCode.NO_VERDICT
        return ExitCode.PASSED
