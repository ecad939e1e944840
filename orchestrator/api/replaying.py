"""Real conversations against a change: each opening message, answered twice and compared."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import get_args

from orchestrator.api.base_bot import base_from, base_of, check_runnable
from orchestrator.api.errands import plan_errand
from orchestrator.api.governed import Spending, Undertaking
from orchestrator.api.listener import Listener
from orchestrator.api.openings import FLOW, recent_openings
from orchestrator.api.rigging import check_ready
from orchestrator.api.series import Series
from orchestrator.api.workspace import Workspace
from orchestrator.config.loading import load_project
from orchestrator.corpus.cast import Cast
from orchestrator.corpus.loading import load_corpus
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.gateway.providers import missing_keys
from orchestrator.history.folder import COMPARISONS
from orchestrator.history.tally import Tally
from orchestrator.outcome import Run
from orchestrator.planning.forecast import Estimate, high_figure
from orchestrator.planning.openings import answer_estimate, judging_estimate, total_of
from orchestrator.planning.request import Request
from orchestrator.plans import Plan
from orchestrator.reports.replayed import Replayed
from orchestrator.reports.text import counted
from orchestrator.running.replaying import Pair, answer, judge, still_open
from orchestrator.serial import document, to_json, write_whole
from orchestrator.spend import ZERO, Role

_MOST = 50


def replay(
    config: Path | None,
    log: Path,
    listener: Listener,
    *,
    sample: int,
    base: str | None = None,
    base_config: Path | None = None,
    max_usd: Decimal | None = None,
    mock_tools: bool = False,
    fresh: bool = False,
) -> Replayed:
    if not 1 <= sample <= _MOST:
        raise BadInput(f"--sample must be from 1 to {_MOST}, not {sample}")
    if base is not None and base_config is not None:
        raise BadInput(Diagnostic("there are two baselines", fix="Give --base or --base-config."))
    from_log = base is None and base_config is None
    pairs, notes = recent_openings(log, sample, with_logged_reply=from_log)
    head = _workspace_with(pairs, config, mock_tools=mock_tools)
    sides = [_Side("working tree", head, still_open(pairs), judges=True)]
    baseline = "the logged replies"
    with ExitStack() as stack:
        if base is not None:
            other = stack.enter_context(base_of(head, base))
            check_runnable(other)
            if other.files.bot_version == head.files.bot_version:
                notes.append(f"The bot at {base} is this same code.")
            baseline, sides = base, [_Side("baseline", other, pairs), *sides]
        elif base_config is not None:
            other = base_from(head, base_config)
            baseline, sides = base_config.as_posix(), [_Side("baseline", other, pairs), *sides]
        request = Request(max_usd=max_usd, mock_tools=mock_tools, fresh=fresh)
        series = Series(_plan(sides, max_usd, notes), listener)
        if series.may_go_on:
            for side in sides:
                side.check_ready(request)
            series.propose()
        for side in sides:
            if series.may_go_on and still_open(pairs):
                side.take_turn(series, request, baseline, pairs)
    return _summed_up(series, baseline, pairs)


@dataclass(frozen=True)
class _Side:
    """One bot's part: a run of its own, which adds no attempt to any scenario's history."""

    name: str
    workspace: Workspace
    pairs: Sequence[Pair]  # those that it is to answer
    judges: bool = False  # it goes last, so its run has the judge too

    @property
    def judge_model(self) -> str | None:
        return Cast(self.workspace.project).model("judge") if self.judges else None

    @cached_property
    def answers(self) -> dict[str, Estimate]:
        workspace = self.workspace
        flows = sorted({each.flow for each in workspace.corpus.scenarios if each.turns} - {FLOW})
        return {
            pair.scenario.id: answer_estimate(workspace.estimator, pair.scenario, flows)
            for pair in self.pairs
        }

    @cached_property
    def estimates(self) -> list[Estimate]:
        """As if nothing were reused, and every pair needed the judge."""
        prices, model = self.workspace.prices, self.judge_model
        usual = self.workspace.project.settings.bot.estimate.reply_tokens
        judging = (
            judging_estimate(prices, model, pair.script, pair.before, usual)
            for pair in self.pairs
            if model
        )
        return [*self.answers.values(), *judging]

    def check_ready(self, request: Request) -> None:
        check_ready(self.workspace, request, [pair.scenario for pair in self.pairs])
        if (model := self.judge_model) and (lack := missing_keys(self.workspace.project, [model])):
            raise BadInput(*lack)

    def take_turn(
        self, series: Series, request: Request, baseline: str, whole: Sequence[Pair]
    ) -> None:
        async def work(spending: Spending) -> str | None:
            expected = {i: estimate.usd for i, estimate in self.answers.items()}
            rig, mode = spending.rig, request.mode
            stopped = await answer(rig, self.pairs, mode, self.name, expected, spending.room)
            return await judge(rig, self.pairs, mode) if self.judges and not stopped else stopped

        def keep(run: Run, tally: Tally) -> Run:
            results = [pair.comparison(run.stopped) for pair in whole]
            kept = to_json(document({"baseline": baseline, "results": results}), indent=1)
            try:
                if self.judges and run.run_id:
                    write_whole(self.workspace.home.runs / run.run_id / COMPARISONS, kept)
            except OSError as error:
                note = f"{COMPARISONS} could not be written ({error.strerror})."
                return replace(run, notes=(*run.notes, note))
            return run

        cost = total_of(self.estimates)
        plan = replace(
            series.plan,
            turns=len(self.pairs),
            estimate_usd=cost.usd,
            high_usd=high_figure(self.estimates),
            real_usd=cost.real_usd,
        )
        series.add(self.name, self.workspace, Undertaking(plan, request, "replay"), work, keep)


def _workspace_with(pairs: Sequence[Pair], config: Path | None, *, mock_tools: bool) -> Workspace:
    """The openings join the corpus as outsiders, which no turn budget counts."""
    project = load_project(config)
    corpus = load_corpus(project)
    openings = [pair.scenario for pair in pairs]
    outside = corpus.outside | {openings[0].file}
    corpus = replace(corpus, scenarios=(*corpus.scenarios, *openings), outside=outside)
    return Workspace(project, corpus, mock_tools=mock_tools)


def _plan(sides: Sequence[_Side], max_usd: Decimal | None, notes: Sequence[str]) -> Plan:
    head, count = sides[-1].workspace, len(sides[-1].pairs)

    def estimates() -> list[Estimate]:
        return [estimate for side in sides for estimate in side.estimates]

    plan = plan_errand(
        head,
        f"replaying {counted(count, 'conversation')}",
        lambda: total_of(estimates()),
        max_usd,
        simulated=head.project.simulated,
        advice="Lower --sample.",
    )
    if plan.estimate_usd is None:
        return plan
    bots = [side.workspace.bot for side in sides]
    warnings = dict.fromkeys(warning for bot in bots for warning in bot.warnings)
    return replace(
        plan,
        turns=count * len(sides),
        high_usd=high_figure(estimates()),
        cap_is_hard=all(bot.metered for bot in bots),
        notes=(*notes, *warnings, *head.sharing.pull_before_run()),
    )


def _summed_up(series: Series, baseline: str, pairs: Sequence[Pair]) -> Replayed:
    runs, refusal = series.runs, series.plan.refusal
    return Replayed(
        baseline=baseline,
        results=() if refusal else tuple(pair.comparison(series.stopped) for pair in pairs),
        plan=series.plan,
        run_ids=series.run_ids,
        spent_usd=series.spent_usd,
        spent_by_role={
            role: sum((run.spent_by_role[role] for run in runs), ZERO) for role in get_args(Role)
        },
        simulated=series.plan.simulated or any(run.simulated for run in runs),
        reused_calls=sum(run.reused_calls for run in runs),
        saved_usd=sum((run.saved_usd for run in runs), ZERO),
        stopped=series.stopped,
        interrupted=series.interrupted,
        notes=tuple(dict.fromkeys(note for run in runs for note in run.notes)),
    )
