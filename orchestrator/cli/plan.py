from typing import Annotated, Any

import typer

from orchestrator.cli.common import AsJson, print_json, screen_for
from orchestrator.cli.selection import selecting
from orchestrator.errors import ExitCode


@selecting
def plan(
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List each scenario.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> ExitCode:
    """Show what would run, why, and for how much. Never spends.

    Examples:
        orchestrator plan --flow cancel
        orchestrator plan --affected --probe
    """
    from orchestrator.api import public
    from orchestrator.reports.plan_screen import show_plan, show_refusal

    made = public.plan(**options)
    if as_json:
        print_json(made)
        return ExitCode.PASSED
    screen = screen_for(as_json)
    show_plan(screen, made, each_scenario=verbose)
    if made.refusal:
        screen.line()
        show_refusal(screen, made, made.refusal, "A run would be refused")
    elif made.confirm:
        screen.paragraph(f"A run would ask first: {made.confirm}.")
    return ExitCode.PASSED
