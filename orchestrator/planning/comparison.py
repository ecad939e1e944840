"""A change's corpus and budget against its base's. The fields are the keys of their JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from orchestrator.checks.words import words_of
from orchestrator.config.budget import Budget
from orchestrator.corpus.scenario import Scenario, Script
from orchestrator.corpus.scripts import shared_opening
from orchestrator.planning.callouts import Callout, successors
from orchestrator.planning.totals import Costs, Totals, totals_of


@dataclass(frozen=True, slots=True)
class Side:
    """A project at one commit."""

    budget: Budget
    scenarios: Sequence[Scenario] = ()
    costs: Costs = field(default_factory=dict)

    def totals(self, flow: str | None = None) -> Totals:
        return totals_of([s for s in self.scenarios if flow in (None, s.flow)], self.costs)


@dataclass(frozen=True, slots=True)
class FlowChange:
    flow: str
    base: Totals | None
    head: Totals


@dataclass(frozen=True, slots=True)
class Added:
    id: str
    turns: int
    estimate_usd: Decimal | None
    nearest: str | None  # the scenario of its flow that could best absorb it
    shared_turns: int = 0  # that both open with


@dataclass(frozen=True, slots=True)
class BudgetCheck:
    verdict: Literal["passed", "failed"]
    violations: tuple[str, ...]
    cap: int | None
    smoke_ceiling_usd: Decimal
    head: Totals
    base: Totals | None  # None without --base, or when the base does not load
    base_ref: str | None
    flows: tuple[FlowChange, ...]
    callouts: tuple[Callout, ...]
    added: tuple[Added, ...]
    simulated: bool
    notes: tuple[str, ...]


def flow_changes(base: Side | None, head: Side) -> tuple[FlowChange, ...]:
    flows = {s.flow for s in (*head.scenarios, *(base.scenarios if base else ()))}
    return tuple(
        FlowChange(flow, base.totals(flow) if base else None, head.totals(flow))
        for flow in sorted(flows)
    )


def additions(base: Side, head: Side) -> Iterator[Added]:
    kept = {s.id for s in successors(base.scenarios, head.scenarios).values()}
    for new in head.scenarios:
        if new.id in kept:
            continue
        others = [s for s in head.scenarios if s.flow == new.flow and s.id in kept]
        nearest, shared = _nearest(new, others)
        yield Added(new.id, new.turns, head.costs[new.id], nearest, shared)


def _nearest(new: Scenario, others: Sequence[Scenario]) -> tuple[str | None, int]:
    script = new.body
    if not isinstance(script, Script):
        return None, 0
    words = _vocabulary(script)

    def closeness(pair: tuple[Scenario, Script]) -> tuple[object, ...]:
        other, its_script = pair
        its_words = _vocabulary(its_script)
        return (
            other.tier == new.tier,
            new.mechanism is not None and other.mechanism == new.mechanism,
            shared_opening(script, its_script),
            len(words & its_words) / (len(words | its_words) or 1),
        )

    scripted = [(s, s.body) for s in others if isinstance(s.body, Script)]
    if not scripted:
        return None, 0
    nearest, its_script = max(scripted, key=closeness)
    return nearest.id, shared_opening(script, its_script)


def _vocabulary(script: Script) -> set[str]:
    return {word for step in script.steps for word in words_of(step.say)}
