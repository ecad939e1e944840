"""The scenarios that a request covers, before any is priced."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orchestrator.corpus.scenario import Corpus, Scenario
from orchestrator.planning.affected import Cause, Impact
from orchestrator.planning.probed import Probe
from orchestrator.planning.request import Request
from orchestrator.planning.select import fits, is_unfiltered, select

COVERED = "--cover: its recordings no longer fit"


@dataclass(frozen=True, slots=True)
class Scope:
    reasons: Mapping[str, str]  # of the selected scenarios, by id
    swept: tuple[str, ...] = ()
    ungated: tuple[str, ...] = ()
    unfiltered: bool = False
    notes: tuple[str, ...] = ()

    def covering(self, probes: Mapping[str, Probe]) -> "Scope":
        """Moves each swept scenario that needs money into the selection."""
        needy = {i: COVERED for i in self.swept if i in probes and probes[i].need}
        swept = tuple(i for i in self.swept if i not in needy)
        return replace(self, reasons={**self.reasons, **needy}, swept=swept)


def scope_of(corpus: Corpus, request: Request, impact: Impact | None, *, repeatable: bool) -> Scope:
    selection = request.selection
    if impact is None:
        return Scope(select(corpus, selection), unfiltered=is_unfiltered(selection, corpus))
    reasons = select(corpus, selection, impact.reasons)
    if not (impact.reasons or impact.causes):
        return Scope(reasons, notes=impact.notes)

    def can_sweep(scenario: Scenario) -> bool:
        return scenario.kind == "verdict" or (repeatable and scenario.kind == "scripted")

    swept = tuple(
        s.id
        for s in corpus.scenarios
        if s.id not in reasons and can_sweep(s) and fits(s, selection)
    )
    checked = {*reasons, *swept} if request.cover else set(reasons)
    gates = {i for i in checked if corpus.by_id[i].tier == "gating"}

    def is_guarded(cause: Cause) -> bool:
        widened = cause.flow is None and (selection.names_scenarios or request.cover)
        return bool(gates if widened else gates.intersection(cause.scenario_ids))

    ungated = tuple(_no_gate(cause) for cause in impact.causes if not is_guarded(cause))
    notes = impact.notes
    if any(i not in reasons and corpus.by_id[i].kind == "contract" for i in impact.reasons):
        notes += ("A contract case is affected, and runs only with --kind contract.",)
    if not repeatable:
        notes += ("Other conversations are not swept: that needs a `repeatable`, metered bot.",)
    return Scope(reasons, swept, ungated, notes=notes)


def _no_gate(cause: Cause) -> str:
    where = f"flow {cause.flow}" if cause.flow else "the smoke set"
    return f"{cause.reason}, and no gate of {where} is selected"
