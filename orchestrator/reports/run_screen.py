"""A run on the terminal: evidence first, recap last."""

from collections import Counter
from collections.abc import Iterable

from orchestrator.outcome import Attempt, Result, Run, Trace
from orchestrator.reports.attempt_screen import COLOURS, label, show_attempt
from orchestrator.reports.phrases import STATUS_WORDS, about, spend_line, verdict_line
from orchestrator.reports.screen import Screen
from orchestrator.reports.text import counted
from orchestrator.spend import dollars

_REDS_SHOWN = 10
_VERDICT_COLOURS = {"passed": "green", "failed": "red"}


def show_result_line(screen: Screen, result: Result, iterations: int, *, simulated: bool) -> None:
    text = f"{STATUS_WORDS[result.status]:<7} {label(result, iterations)}"
    cost = ""
    if result.spent_usd:
        cost = dollars(result.spent_usd) + (" simulated" if simulated else "")
    screen.line(f"{text}  {cost:>{max(screen.width - len(text) - 2, 0)}}", COLOURS[result.status])


def show_run(screen: Screen, run: Run, traces: Iterable[Trace], *, verbose: bool = False) -> None:
    wanted = {(r.id, r.iteration): r for r in run.results if verbose or r.failures}
    attempts = [Attempt(wanted[key], t) for t in traces if (key := (t.id, t.iteration)) in wanted]
    attempts.sort(key=lambda attempt: attempt.result.status != "failed")
    for tier, heading in (("observation", "Observed, and does not block:"), ("gating", None)):
        group = [attempt for attempt in attempts if attempt.result.tier == tier]
        if group and heading:
            screen.line(heading, "bold")
            screen.line()
        elif group and len(group) < len(attempts):
            screen.line("Gates:", "bold")
            screen.line()
        shown = group if verbose else group[:_REDS_SHOWN]
        for attempt in shown:
            show_attempt(screen, attempt, verbose=verbose)
        if len(shown) < len(group):
            screen.paragraph(f"And {len(group) - len(shown)} more: `orchestrator show NAME`.\n")
    _show_not_covered(screen, run)
    _show_notes(screen, run)
    screen.paragraph(verdict_line(run), colour=_VERDICT_COLOURS.get(run.verdict, "yellow"))
    if not run.plan.nothing_to_test:
        screen.paragraph(spend_line(run))


def _show_not_covered(screen: Screen, run: Run) -> None:
    if not run.not_covered:
        return
    simulated = ", simulated" if run.plan.simulated else ""
    screen.paragraph(
        f"Not covered: {counted(len(run.not_covered), 'scenario')} outside the selection would "
        f"need paid calls. --cover checks them for {about(run.cover_usd)} at most{simulated}."
    )
    by_flow: dict[str, list[str]] = {}
    for scenario_id in run.not_covered:
        flow, _, name = scenario_id.partition("/")
        by_flow.setdefault(flow, []).append(name)
    screen.table([(flow, "; ".join(names)) for flow, names in by_flow.items()], "<<")
    screen.line()


def _show_notes(screen: Screen, run: Run) -> None:
    noted: dict[str, list[str]] = {}
    for result in run.results:
        if result.status in ("passed", "not_run") and result.id not in run.not_covered:
            for note in result.notes:
                noted.setdefault(note, []).append(result.id)
    noted.pop(run.stopped or "", None)
    lines = [
        f"{ids[0]}{f' and {len(ids) - 1} more' if len(ids) > 1 else ''}: {note}"
        for note, ids in noted.items()
    ]
    lines += [*_pass_rates(run), *run.notes]
    for line in lines:
        screen.paragraph(line, "  Note      ")
    if run.stopped:
        screen.paragraph(run.stopped, "  Stopped   ", "yellow")
        if run.interrupted or any(result.status == "not_run" for result in run.results):
            screen.paragraph("`orchestrator run --resume` goes on under the same cap.", " " * 12)
    if lines or run.stopped:
        screen.line()


def _pass_rates(run: Run) -> list[str]:
    k = run.plan.iterations
    if k == 1:
        return []
    passes = Counter(result.id for result in run.results if result.status == "passed")
    ids = [row.id for row in run.plan.scenarios]
    return [
        *(f"{i} passed {passes[i]} of {k}" for i in ids if passes[i] < k),
        f"Pass rate {run.pass_rate or 0:.0%}; pass^{k} (every iteration) {run.pass_k or 0:.0%}.",
    ]
