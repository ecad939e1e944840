from typing import Annotated

import typer

from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode


def show(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN] [SCENARIO]", help="Default: this worktree's last run."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Whole replies, costs, and generatedData.")
    ] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    """Show a run again, or one scenario's conversation. Free.

    Examples:
        orchestrator show
        orchestrator show "cancel/insists on cancelling" --verbose
    """
    from orchestrator.api.runs import attempts_in, locate
    from orchestrator.reports.attempt_screen import show_attempt
    from orchestrator.reports.phrases import dollars_label, is_uncovered
    from orchestrator.reports.run_screen import ResultLines, show_run

    folder, scenario_id = locate(config, names or [])
    run, screen = folder.run(), screen_for(as_json)
    if scenario_id:
        attempts = attempts_in(folder, run, scenario_id)
        if as_json:
            results, traces = [a.result for a in attempts], [a.trace for a in attempts]
            print_json({"run_id": run.run_id, "results": results, "traces": traces})
        for attempt in () if as_json else attempts:
            show_attempt(screen, attempt, verbose=verbose)
    elif as_json:
        print_json(run)
    else:
        screen.line(f"Run {run.run_id}", "bold")
        lines = ResultLines(screen, run.plan.iterations, dollars_label(run))
        for result in run.results:
            if not is_uncovered(result):
                lines.show(result)
        screen.line()
        show_run(screen, run, folder.traces(), verbose=verbose)
    return ExitCode.PASSED
