"""Gathers what the planner needs, and returns its plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from orchestrator.api.changes import change_since
from orchestrator.api.workspace import Workspace
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.gateway.tab import Mode
from orchestrator.history.allowance import Claims, standing_of
from orchestrator.history.home import now
from orchestrator.planning import policy, shards
from orchestrator.planning.affected import impact_of
from orchestrator.planning.estimate import configured_models
from orchestrator.planning.figures import Standing
from orchestrator.planning.planner import Planner, part_of
from orchestrator.planning.probed import Probe
from orchestrator.planning.request import Request, Selection
from orchestrator.planning.scope import Scope, scope_of
from orchestrator.plans import Alternative, Plan, Shard
from orchestrator.serial import fingerprint
from orchestrator.spend import dollars

_SOFT_CAP = "The bot's spend is not metered by the gateway, so the cap is not hard."
_BLIND_PROBE = (
    "The probe saw no call from the bot, so it shows nothing. If the bot has a base URL in its "
    "code, it has just paid a provider directly."
)


def make_plan(workspace: Workspace, request: Request) -> Plan:
    _check_usage(workspace, request)
    scope, model_before = _scope(workspace, request)
    shard = _shard(workspace, request, scope)
    standing = current_standing(workspace, shard)
    planner = planner_for(workspace, standing)
    wants_probe = _wants_probe(workspace, request) and not scope.unfiltered
    probes = _probes(workspace, request, scope) if wants_probe else None
    plan = planner.plan(request, scope.covering(probes or {}) if request.cover else scope, probes)
    if shard:
        plan = _one_shard(workspace, request, plan, scope, shard)
    notes = (
        *plan.notes,
        *_model_change(workspace, model_before),
        *_misses(probes or {}),
        *([_BLIND_PROBE] if wants_probe and probes is None else []),
        *workspace.corpus.warnings,
        *workspace.bot.warnings,
        *([] if plan.cap_is_hard else [_SOFT_CAP]),
    )
    plan = replace(plan, notes=notes, allowance=allowance_phrase(workspace, standing))
    if plan.refusal and plan.refusal.rule == "no_filter":
        alternatives = tuple(_alternatives(workspace, planner))
        plan = replace(plan, refusal=replace(plan.refusal, alternatives=alternatives))
    return plan


def planner_for(workspace: Workspace, standing: Standing) -> Planner:
    return Planner(
        workspace.project,
        workspace.corpus,
        workspace.estimator,
        workspace.prices,
        workspace.bot.metered,
        {scenario_id: past.risk for scenario_id, past in workspace.pasts.items()},
        standing,
    )


def current_standing(workspace: Workspace, shard: Shard | None = None) -> Standing:
    moment = now()
    return standing_of(Claims(workspace.home).of_the_week(moment), moment, shard)


def allowance_phrase(workspace: Workspace, standing: Standing) -> str | None:
    window = policy.tightest_window(workspace.project.budget, standing)
    if window is None:
        return None
    taken = f"{dollars(window.used)} taken of the {window.name}'s {dollars(window.limit)}"
    return f"{taken} ({workspace.sharing.reach})"


def model_change_note(workspace: Workspace, before: str, after: str) -> str:
    full = planner_for(workspace, Standing()).total(workspace.corpus.scenarios)
    return (
        f"The model has changed from {before} to {after}. That can change any flow; "
        f"a full run (--all) costs ~{dollars(full)}."
    )


def _check_usage(workspace: Workspace, request: Request) -> None:
    if request.recorded_only and workspace.may_pay_unseen:
        raise BadInput(
            "--recorded-only cannot keep a bot that the gateway does not meter from paying"
        )
    if (request.probe or request.cover) and not workspace.can_run_for_free:
        flag = "--probe" if request.probe else "--cover"
        fix = (
            "Set `repeatable: true` under `bot` if it has no side effects outside its fixture. "
            "The gateway must see its calls, too."
        )
        problem = f"{flag} runs the bot on recordings, so it must be repeatable"
        raise BadInput(Diagnostic(problem, workspace.config.name, fix=fix))


def _scope(workspace: Workspace, request: Request) -> tuple[Scope, str | None]:
    """Also the bot's model at the base, if a diff was asked for."""
    impact = model_before = None
    if request.selection.affected:
        change = change_since(workspace, request.selection.base)
        impact = impact_of(change, workspace.corpus, workspace.files.ownership)
        model_before = change.model_before
    repeatable = workspace.can_run_for_free
    return scope_of(workspace.corpus, request, impact, repeatable=repeatable), model_before


def _wants_probe(workspace: Workspace, request: Request) -> bool:
    # --fail-fast probes too, so that it can run what is free before it pays for anything.
    orders = request.fail_fast and request.mode is Mode.REUSE and workspace.can_run_for_free
    return request.probe or request.cover or orders


def _probes(workspace: Workspace, request: Request, scope: Scope) -> Mapping[str, Probe] | None:
    from orchestrator.api.probing import probe

    return probe(workspace, request, [*scope.reasons, *(scope.swept if request.cover else ())])


def _misses(probes: Mapping[str, Probe]) -> Iterator[str]:
    causes = [probe.need.miss for probe in probes.values() if probe.need and probe.need.miss]
    for cause in sorted(set(causes), key=lambda cause: (-causes.count(cause), cause))[:3]:
        yield f"No recording fits {causes.count(cause)} of them: {cause}."


def _model_change(workspace: Workspace, at_base: str | None) -> Iterator[str]:
    model = workspace.project.settings.bot.model
    locked = (measured.configured.get("bot") for measured in workspace.locked.values())
    before = next((m for m in (at_base, *locked) if m and m != model), None)
    if model and before:
        yield model_change_note(workspace, before, model)


def _shard(workspace: Workspace, request: Request, scope: Scope) -> Shard | None:
    if request.shard is None:
        return None
    by_id, project = workspace.corpus.by_id, workspace.project
    identity = [
        {i: (by_id[i].fingerprint, by_id[i].tier) for i in scope.reasons},
        {i: (by_id[i].fingerprint, by_id[i].tier) for i in scope.swept},
        [request.iterations, request.cover, request.shard[1]],
        # The settings as typed, since a machine may have its own addresses and keys. A variable
        # that chooses the bot or a model must agree, though.
        [project.snapshot, project.settings.bot.python, configured_models(project)],
        [project.simulated, workspace.bot.mocks_tools],
        workspace.files.source_version,
    ]
    return Shard(*request.shard, fingerprint(identity))


def _one_shard(
    workspace: Workspace, request: Request, plan: Plan, scope: Scope, shard: Shard
) -> Plan:
    """Split by the scope before --cover widens it, since that depends on local recordings."""
    weights = {
        s.id: shards.weight_of(s, workspace.files.prompts[s.flow], workspace.locked.get(s.id))
        for s in workspace.corpus.scenarios
    }
    selected = shards.split(list(scope.reasons), weights, shard.count)
    everything = {**selected, **shards.split(scope.swept, weights, shard.count)}
    paying = everything if request.cover else selected
    part = part_of(plan, (i for i, index in everything.items() if index == shard.index))
    cap = shards.share_of(plan.cap_usd, shard.index, paying, weights)
    return replace(part, shard=shard, cap_usd=cap)


def _alternatives(workspace: Workspace, planner: Planner) -> Iterator[Alternative]:
    flow = workspace.corpus.scenarios[0].flow
    quoted = flow if flow.replace("-", "").replace("_", "").isalnum() else f'"{flow}"'
    choices = {
        "--affected": Selection(affected=True),
        f"--flow {quoted}": Selection(flows=(flow,)),
        "--smoke": Selection(smoke=True),
        "--all": Selection(all=True),
    }
    for flags, selection in choices.items():
        request = Request(selection)
        try:
            plan = planner.plan(request, _scope(workspace, request)[0], None)
        except BadInput:
            continue
        note = "refused too" if plan.refusal else "asks first" if plan.confirm else ""
        yield Alternative(f"orchestrator run {flags}", len(plan.scenarios), plan.estimate_usd, note)
