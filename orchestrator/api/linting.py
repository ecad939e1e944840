"""Gathers what lint's rules need. Nothing here starts the bot or calls a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from orchestrator.api.catalog import catalog_names
from orchestrator.api.workspace import Workspace
from orchestrator.checks.names import Names
from orchestrator.corpus.scenario import Scenario, Script
from orchestrator.history.digest import Past
from orchestrator.history.folder import RunFolder
from orchestrator.history.home import now
from orchestrator.lint.facts import Facts
from orchestrator.lint.findings import LintReport
from orchestrator.lint.mutation import fits
from orchestrator.lint.products import Products
from orchestrator.lint.rules import lint
from orchestrator.lint.sources import Sources
from orchestrator.planning.totals import costs_of
from orchestrator.transcript import Turn


def lint_project(workspace: Workspace) -> LintReport:
    scenarios = workspace.corpus.scenarios
    costs, notes = costs_of(scenarios, workspace.estimator)
    products = Products(tuple(catalog_names(workspace)))
    if workspace.project.settings.catalog.command:
        notes.append("Lint does not run catalog.command, so it knows only catalog.names.")
    facts = Facts(
        workspace.project,
        scenarios,
        Sources(workspace.root),
        products,
        workspace.files.names.keys(),
        now().date(),
        costs,
        _green_conversations(workspace, products.names),
        {s.id: _samples(s, workspace.pasts.get(s.id, Past())) for s in scenarios},
    )
    return lint(facts, (*workspace.corpus.warnings, *notes))


def _green_conversations(workspace: Workspace, names: Names) -> Mapping[str, Sequence[Turn]]:
    by_run: dict[str, dict[str, Script]] = defaultdict(dict)
    for scenario in workspace.corpus.scenarios:
        greens = [mark for mark in workspace.pasts.get(scenario.id, Past()).marks if mark.passed]
        if greens and isinstance(scenario.body, Script):
            by_run[greens[-1].run_id][scenario.id] = scenario.body
    return {
        trace.id: trace.turns
        for run_id, scripts in by_run.items()
        for trace in RunFolder(workspace.home.runs / run_id).traces()
        if trace.id in scripts and fits(scripts[trace.id], trace.turns, names)
    }


def _samples(scenario: Scenario, past: Past) -> list[list[bool]]:
    """Fresh attempts at the scenario as it is now, by version of the bot."""
    by_version = defaultdict(list)
    for mark in past.marks:
        if not mark.reused and mark.fingerprint == scenario.fingerprint:
            by_version[mark.bot_version].append(mark.passed)
    return list(by_version.values())
