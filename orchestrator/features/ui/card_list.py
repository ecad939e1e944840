"""The list of cards: scenarios by flow, searched and paged, each with its price and record."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from aiohttp import web

from orchestrator.core.files import relative_name
from orchestrator.core.usage import ZERO
from orchestrator.corpus.scenario import Scenario, Script, Simulation, VerdictCase
from orchestrator.features.ui.routing import Form
from orchestrator.features.ui.site import Site, scenario_paths
from orchestrator.history.cache import ScenarioHistory
from orchestrator.history.flakiness import assess, samples
from orchestrator.money.prices import Unpriced
from orchestrator.workspace.gates import gate_states
from orchestrator.workspace.workspace import Workspace

_PAGE = 60
_MARKS = 8


@dataclass(frozen=True, slots=True)
class CardSummary:
    """What a card says of a scenario at a glance."""

    scenario: Scenario
    usd: Decimal | None  # of one attempt; None if its model has no price
    recent: Sequence[bool]  # its latest runs as it is written today, oldest first
    standing: str
    tone: str
    run_id: str | None  # of the run that `standing` comes from

    @property
    def opening(self) -> str:
        return " › ".join(said_in(self.scenario))


def summary_of(workspace: Workspace, scenario: Scenario) -> CardSummary:
    usd = None
    with suppress(Unpriced):
        usd = workspace.estimator.estimate(scenario).usd if scenario.turns else ZERO
    history = workspace.histories.get(scenario.id, ScenarioHistory())
    runs = [run for run in history.runs if run.fingerprint == scenario.fingerprint]
    version = workspace.files.bot_version
    state = gate_states(workspace, scenarios=[scenario])[scenario.id]
    if state.status == "unchecked":
        standing, tone = "Not checked" if history.runs else "Never run", "not_covered"
    elif assess(history.attempts, scenario.fingerprint, version).verdict == "flapping":
        standing, tone = "Flaky", "errored"
    else:
        standing, tone = state.status.capitalize(), state.status
    run_id = state.last.run_id if state.last else None
    return CardSummary(scenario, usd, samples(runs)[-_MARKS:], standing, tone, run_id)


def said_in(scenario: Scenario) -> list[str]:
    """The customer's messages, or what stands for them in another kind of scenario."""
    match scenario.body:
        case Script(steps=steps):
            return [step.say for step in steps]
        case Simulation(goal=goal, persona=persona):
            return [goal, persona]
        case VerdictCase(call=call):
            return [f"Calls {call.target}"]
    return ["Checks the shape of another system's data"]


def search(scenarios: Sequence[Scenario], query: str) -> list[Scenario]:
    """The scenarios that have every word and "quoted phrase", in their name, messages or checks."""
    sought = [a or b for a, b in re.findall(r'["“]([^"”]+)["”]?|([^\s"“”]+)', _folded(query))]
    if not sought:
        return list(scenarios)
    texts = ((scenario, _folded("\n".join(_words_of(scenario)))) for scenario in scenarios)
    return [scenario for scenario, text in texts if all(part in text for part in sought)]


def _words_of(scenario: Scenario) -> list[str]:
    words = [scenario.id, scenario.mechanism or "", *scenario.tags, *said_in(scenario)]
    if isinstance(scenario.body, Script | Simulation):
        words += scenario.body.rubric
        for expect in scenario.body.expectations:
            words += [*expect.contains, *expect.not_contains, expect.criteria or ""]
            words += [*expect.mentions, *expect.not_mentions, *expect.widget, *expect.not_tools]
            words += [tool.name for tool in expect.tools]
    return words


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("’", "'")


def cards(site: Site, form: Form) -> web.Response:
    workspace = site.workspace()
    flow, query = form.get("flow", ""), form.get("q", "")
    everything = workspace.corpus.scenarios
    found = search(everything, query)
    counts = Counter(scenario.flow for scenario in found)
    chosen = sorted((s for s in found if flow in ("", s.flow)), key=lambda s: s.flow)
    pages = max(-(-len(chosen) // _PAGE), 1)
    asked = form.get("page", "")
    page = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    return site.page(
        "cards.html",
        workspace=workspace,
        flows={name: counts[name] for name in sorted({s.flow for s in everything})},
        flow=flow,
        query=query,
        found=len(found),
        chosen=len(chosen),
        cards=[summary_of(workspace, s) for s in chosen[(page - 1) * _PAGE : page * _PAGE]],
        page=page,
        pages=pages,
        to_import=[] if query or flow else _promptfoo_suites(workspace),
    )


def _promptfoo_suites(workspace: Workspace) -> list[str]:
    """Files among the scenarios that have no cards until they are imported."""
    if not workspace.corpus.warnings:  # each of them has one
        return []
    from orchestrator.features.authoring.importing import promptfoo_files

    root, with_cards = workspace.project.root, {s.file for s in workspace.corpus.scenarios}
    names = (relative_name(path, root) for path in scenario_paths(workspace.project))
    return [name for name in names if name not in with_cards and promptfoo_files(root / name, root)]
