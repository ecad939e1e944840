"""`budget check`: the same answer on every clone, so no history, no key and no model call."""

from contextlib import suppress
from dataclasses import dataclass

from orchestrator.api.budget import check_turns
from orchestrator.api.workspace import Workspace
from orchestrator.config.bot import BotSettings
from orchestrator.config.budget import Budget
from orchestrator.config.loading import BUDGET, read_budget
from orchestrator.errors import BadInput
from orchestrator.outcome import Run
from orchestrator.planning import policy
from orchestrator.planning.callouts import Callout, bot_callouts, budget_callouts, gate_callouts
from orchestrator.planning.comparison import BudgetCheck, Side, additions, flow_changes
from orchestrator.planning.totals import costs_of, smoke_excess


@dataclass(frozen=True, slots=True)
class _Baseline:
    label: str | None = None
    side: Side | None = None
    budget: Budget | None = None  # it may be readable even where the rest is not
    notes: tuple[str, ...] = ()
    bot: BotSettings | None = None


def check_budget(workspace: Workspace, ref: str | None = None) -> BudgetCheck:
    baseline = _Baseline() if ref is None else _baseline(workspace, ref)
    base = baseline.side
    count = check_turns(workspace, {s.id: s.turns for s in base.scenarios} if base else None)
    head, notes = _side(workspace)
    violations = count.violations
    if excess := smoke_excess(head.totals(), head.budget):
        problem, fix = excess
        violations += (f"{problem.capitalize()}.\n{fix}",)
    callouts: list[Callout] = []
    if baseline.budget:
        callouts += budget_callouts(baseline.budget, head.budget)
    if baseline.bot:
        callouts += bot_callouts(baseline.bot, workspace.project.settings.bot)
    if base:
        callouts += gate_callouts(base.scenarios, head.scenarios)
    if not notes:
        basis = workspace.estimator_from(workspace.locked).rests_on(list(head.scenarios))
        notes.append(f"Estimates: {'; '.join(basis)}.")
    return BudgetCheck(
        verdict="failed" if violations else "passed",
        violations=violations,
        cap=count.cap,
        smoke_ceiling_usd=policy.ceiling(head.budget, smoke=True).usd,
        head=head.totals(),
        base=base.totals() if base else None,
        base_ref=baseline.label,
        flows=flow_changes(base, head),
        callouts=tuple(callouts),
        added=tuple(additions(base, head)) if base and base.scenarios else (),
        simulated=workspace.project.simulated,
        notes=(*baseline.notes, *notes),
    )


def run_of_this_commit(workspace: Workspace) -> Run | None:
    """This worktree's last run, unless it tested another commit."""
    from orchestrator.api.runs import find_run

    with suppress(BadInput):
        folder = find_run(workspace, None)
        started = folder.started()
        head = workspace.repository.head() if workspace.repository else None
        if started and (started.command, started.commit) == ("run", head):
            return folder.run()
    return None


def _side(workspace: Workspace) -> tuple[Side, list[str]]:
    scenarios = workspace.corpus.configured
    costs, unpriced = costs_of(scenarios, workspace.estimator_from(workspace.locked))
    return Side(workspace.project.budget, scenarios, costs), unpriced


def _baseline(workspace: Workspace, ref: str) -> _Baseline:
    from orchestrator.api.baseline import workspace_at
    from orchestrator.api.changes import repository_of

    repository = repository_of(workspace, "--base")
    commit = repository.base(ref).commit
    label = f"{ref} ({commit[:7]})"
    try:
        with workspace_at(workspace, repository, commit) as then:
            if then is None:
                note = f"The base has no {workspace.config.name} yet, so every scenario is new."
                return _Baseline(label, Side(Budget()), None, (note,))
            side = _side(then)[0]
            notes = _why_figures_move(then, workspace)
            return _Baseline(label, side, side.budget, notes, then.project.settings.bot)
    except BadInput as error:
        first = str(error).partition("\n")[0]
        note = f"The base does not load, so its scenarios and gates are not compared ({first})."
    budget = None
    with suppress(BadInput):
        content = repository.read(commit, workspace.root.resolve() / BUDGET)
        budget = None if content is None else read_budget(content)
    return _Baseline(label, None, budget, (note,))


def _why_figures_move(then: Workspace, now: Workspace) -> tuple[str, ...]:
    notes = []
    before, after = (each.project.settings.bot.model or "unset" for each in (then, now))
    if before != after:
        notes.append(f"The bot's model changes from {before} to {after}.")
    if then.locked != now.locked:
        notes.append("budget.lock has changed; each side is estimated from its own.")
    return tuple(notes)
