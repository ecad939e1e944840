"""A budget check on the terminal: figures first, verdict last."""

from orchestrator.planning.comparison import BudgetCheck
from orchestrator.reports.budget_phrases import COLUMNS, added_line, growth_line, row, verdict_line
from orchestrator.reports.phrases import BOT_IS_SIMULATED
from orchestrator.reports.screen import Screen


def show_budget(screen: Screen, check: BudgetCheck) -> None:
    rows = [row(each.flow, each.base, each.head) for each in check.flows]
    screen.table([COLUMNS, *rows, row("total", check.base, check.head)], "<>>>>")
    screen.line()
    facts = [
        ("Base", [check.base_ref] if check.base_ref else []),
        ("Added", [added_line(added) for added in check.added]),
        ("Dollars", [BOT_IS_SIMULATED] if check.simulated else []),
        ("Note", list(check.notes)),
    ]
    for label, texts in facts:
        for text in texts:
            screen.paragraph(text, f"  {label:<10}")
    for callout in check.callouts:
        screen.paragraph(callout.message, "  Review    ", "yellow")
    screen.line()
    for violation in check.violations:
        screen.paragraph(f"{violation}\n", colour="red")
    if check.base:
        growth = growth_line(check.base, check.head, simulated=check.simulated)
        screen.paragraph(f"This change adds to every run: {growth}")
    screen.paragraph(verdict_line(check), colour="red" if check.violations else "green")
