"""Plans a run and carries it out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.api import resuming
from orchestrator.api.governed import Spending, Undertaking, govern, refused
from orchestrator.api.listener import Listener
from orchestrator.api.metering import compare_requests
from orchestrator.api.planning import make_plan, model_change_note, planner_for
from orchestrator.api.rigging import check_ready
from orchestrator.api.runs import find_run, site_of
from orchestrator.api.workspace import Workspace
from orchestrator.corpus.scenario import Scenario
from orchestrator.gateway.tab import Tab
from orchestrator.history.digest import Past
from orchestrator.history.evidence import with_evidence
from orchestrator.history.tally import Tally
from orchestrator.outcome import Attempt, Run
from orchestrator.planning.counting import size_of
from orchestrator.planning.estimate import configured_models
from orchestrator.planning.figures import Measurement, Standing, tokens_of
from orchestrator.planning.request import Request
from orchestrator.reports.text import counted
from orchestrator.running.scheduler import Scheduler, jobs_of
from orchestrator.spend import ZERO, dollars


def run_request(
    workspace: Workspace, request: Request, listener: Listener, output_dir: Path | None = None
) -> Run:
    workspace.sharing.pull_before_run()
    undertaking = Undertaking(make_plan(workspace, request), request, output_dir=output_dir)
    return run_plan(workspace, undertaking, listener)


def resume_run(
    config: Path | None,
    run: str | None,
    asked: Request,
    listener: Listener,
    output_dir: Path | None,
) -> Run:
    site = site_of(config)
    parent = find_run(site, run)
    started, planned = resuming.check_resumable(site.home, parent)
    request = planned.request.resumed_with(asked)
    paths = [site.root / path for path in request.selection.paths]
    workspace = Workspace.open(site.config, paths, mock_tools=request.mock_tools)
    if refusal := resuming.what_changed(workspace, started, planned):
        return refused(planned.plan, refusal)
    inheritance = resuming.inherit(workspace, parent, started, planned)
    plan = resuming.resumed_plan(workspace, planned.plan, inheritance, request.max_usd)
    undertaking = Undertaking(plan, request, inheritance=inheritance, output_dir=output_dir)
    return run_plan(workspace, undertaking, listener)


def run_plan(workspace: Workspace, undertaking: Undertaking, listener: Listener) -> Run:
    plan, request, inheritance = undertaking.plan, undertaking.request, undertaking.inheritance
    if plan.refusal:
        return refused(plan, plan.refusal)
    done = {(a.result.id, a.result.iteration) for a in inheritance.attempts} if inheritance else ()
    jobs = jobs_of(plan, workspace.corpus, request.mode, done)
    check_ready(workspace, request, (job.scenario for job in jobs))

    unseen: set[str] = set()

    def finished(spending: Spending, attempt: Attempt, tab: Tab) -> None:
        result = attempt.result
        if inheritance and (paid := inheritance.paid.get((result.id, result.iteration))):
            result = replace(result, spent_usd=(result.spent_usd or ZERO) + paid)
        attempt = with_evidence(
            replace(attempt, result=result),
            workspace.pasts.get(result.id, Past()),
            workspace.files.bot_version,
            workspace.home,
            partial(compare_requests, workspace),
        )
        scenario = workspace.corpus.by_id[result.id]
        if _answered_unseen(workspace, attempt, tab):
            unseen.add(result.id)
        # On a shared server, some of its calls may not have been tied to it.
        is_known = not tab.untied and (attempt.trace.calls or not spending.rig.watch.saw_nothing)
        spending.add(attempt, _measured(workspace, scenario, attempt) if is_known else None)

    async def work(spending: Spending) -> str | None:
        return await Scheduler(
            spending.rig,
            partial(finished, spending),
            parallel=request.parallel or workspace.project.settings.parallel,
            fail_fast=request.fail_fast,
            room=spending.room,
        ).run(jobs)

    undertaking = replace(undertaking, needs_bot=any(job.scenario.turns for job in jobs))
    return govern(workspace, undertaking, listener, work, partial(_annotated, workspace, unseen))


def _measured(workspace: Workspace, scenario: Scenario, attempt: Attempt) -> Measurement | None:
    """Only a conversation that ran to its end, with every token known, teaches anything."""
    status, trace = attempt.result.status, attempt.trace
    is_whole = status == "passed" or (status == "failed" and len(trace.turns) == scenario.turns)
    if not (is_whole and scenario.turns) or not all(call.usage.input for call in trace.calls):
        return None
    opening = next((call.usage.input for call in trace.calls if call.role == "bot"), 0)
    size = size_of(scenario, workspace.files.prompts[scenario.flow])
    return Measurement(size, tokens_of(trace.calls), opening, configured_models(workspace.project))


def _answered_unseen(workspace: Workspace, attempt: Attempt, tab: Tab) -> bool:
    """Either it needs no model or it paid one directly. A line in budget.lock says the first."""
    locked = workspace.locked.get(tab.scenario)
    if tab.untied or tab.need or tab.faults or (locked and not locked.opening):
        return False
    replies = [turn.reply for turn in attempt.trace.turns if turn.reply]
    answered = any(reply.outcome != "handoff" for reply in replies)
    return answered and not any(call.role == "bot" for call in tab.calls)


def _annotated(workspace: Workspace, unseen: set[str], run: Run, tally: Tally) -> Run:
    uncovered = [workspace.corpus.by_id[i] for i in run.not_covered]
    cover_usd = planner_for(workspace, Standing()).total(uncovered)
    locked = {t.model for m in workspace.locked.values() for t in m.tokens if t.role == "bot"}
    notes = run.notes
    if unseen and run.spent_usd is not None:
        notes += (
            f"The bot answered {counted(len(unseen), 'scenario')} with no call through the gateway "
            f"(such as {min(unseen)}). If a client in its code has its own base URL, the spend "
            "leaves out what that paid. If they need no model, `budget update` ends this note.",
        )
    if tally.untied_usd:
        notes += (
            f"{dollars(tally.untied_usd)} was spent outside any one scenario, at the bot's start "
            "or on a shared server. Estimates do not learn from it.",
        )
    if locked and (new := tally.bot_models - locked):
        before, after = (", ".join(sorted(models)) for models in (locked, new))
        notes += (model_change_note(workspace, f"{before} (budget.lock)", after),)
    return replace(run, cover_usd=cover_usd, notes=notes)
