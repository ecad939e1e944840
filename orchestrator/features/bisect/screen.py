"""`bisect` on the terminal: the price, a line for each commit, and the answer last."""

from orchestrator.core.plan import Plan
from orchestrator.core.text import counted
from orchestrator.core.usage import dollars
from orchestrator.features.bisect.result import Bisection, CommitResult
from orchestrator.reports.phrases import about, cap_phrase, label_suffix
from orchestrator.reports.terminal.screen import Screen


def show_price(screen: Screen, plan: Plan) -> None:
    for note in plan.notes:
        screen.paragraph(note, "  Note      ")
    screen.paragraph(
        f"Up to {counted(plan.iterations, 'attempt')} at {plan.scenarios[0].id}: "
        f"{about(plan.estimate_usd)} if no recording fits, {cap_phrase(plan)}{label_suffix(plan)}.",
        colour="bold",
    )
    screen.line()


def show_step(screen: Screen, step: CommitResult) -> None:
    source = "" if step.status == "skipped" else step.source
    lead = f"  {(step.commit or '')[:7]:<8} {step.status:<8} {source:<11} "
    is_skipped = step.status == "skipped"
    screen.paragraph(f"{step.subject}: {step.detail}" if is_skipped else step.subject, lead)


def show_bisection(screen: Screen, found: Bisection) -> None:
    if found.steps:
        screen.line()
    screen.paragraph(f"{found.id}: {found.reason}", colour="bold" if found.commit else "yellow")
    if found.plan is None:
        screen.paragraph("Nothing was spent.")
        return
    spent = "an unmetered amount" if found.spent_usd is None else dollars(found.spent_usd)
    label = f" ({found.plan.label})" if found.plan.simulated else ""
    screen.paragraph(f"Spent {spent} of {about(found.plan.estimate_usd)} planned{label}.")
