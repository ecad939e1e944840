"""Lint's findings on the terminal."""

from orchestrator.lint.findings import LintReport
from orchestrator.reports.phrases import about
from orchestrator.reports.screen import Screen
from orchestrator.reports.text import counted


def show_lint(screen: Screen, report: LintReport) -> None:
    simulated = " (simulated)" if report.simulated else ""
    for flaw in report.findings:
        screen.line(f"{flaw.file}:{flaw.line}: {flaw.rule}  {flaw.scenario or ''}", "red")
        screen.paragraph(f"{flaw.message[0].upper()}{flaw.message[1:]}.\n{flaw.fix}", "  ")
        if flaw.turns:
            stake = f"{counted(flaw.turns, 'turn')}, {about(flaw.estimate_usd)}{simulated}"
            screen.line(f"  At stake: {stake} a run.", "dim")
        screen.line()
    for note in report.notes:
        screen.paragraph(note)
    if report.unmutated:
        screen.paragraph(
            f"Not mutated, for want of a stored green run: "
            f"{counted(len(report.unmutated), 'scenario')}."
        )
    found = counted(len(report.findings), "finding") if report.findings else "No findings"
    suppressed = f"; {report.suppressed} suppressed" if report.suppressed else ""
    advice = " `lint_ignore: [RULE]` accepts one." if report.findings else ""
    screen.paragraph(
        f"{found} in {counted(report.scenarios, 'scenario')}{suppressed}.{advice}",
        colour="red" if report.findings else "green",
    )
