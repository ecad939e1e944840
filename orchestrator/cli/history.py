from functools import wraps
from inspect import signature
from typing import Annotated, Any

import typer

from orchestrator.cli.common import (
    AsJson,
    Config,
    add_command,
    exiting,
    group,
    print_json,
    screen_for,
)
from orchestrator.cli.report import Html
from orchestrator.errors import ExitCode

app = group(
    "Past runs: pass rates, cost and scores, by flow and scenario. Free.",
    "orchestrator history\norchestrator history --flow cancel --days 7 --html trends.html",
)
app.info.no_args_is_help = False


def trends(
    context: typer.Context,
    flow: Annotated[
        list[str] | None, typer.Option(metavar="F", help="Only this flow. Repeatable.")
    ] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this scenario. Repeatable.")
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", help="How far back to look.")] = 30,
    simulated: Annotated[
        bool | None,
        typer.Option("--simulated/--real", help="Which runs. Default: the kind it would make now."),
    ] = None,
    html: Html = None,
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    from orchestrator.api.history import read_trends
    from orchestrator.api.report_files import ReportFiles, write_trends_page
    from orchestrator.reports.history_screen import show_trends

    ReportFiles(html).clear()
    found = read_trends(
        config, days=days, flows=flow or (), scenarios=scenario or (), simulated=simulated
    )
    if html:
        write_trends_page(html, config, found, [*(flow or ()), *(scenario or ())])
        screen_for(as_json).line(f"Wrote {html}")
    if as_json:
        print_json(found)
    elif not html:
        show_trends(screen_for(as_json), found, each_scenario=bool(flow or scenario))
    return ExitCode.PASSED


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT, in DuckDB's SQL.")],
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    """Query the tables runs, attempts, calls and scores. Read-only.

    Examples:
        orchestrator history sql "DESCRIBE attempts"
        orchestrator history sql "SELECT actor, sum(real_usd) FROM runs GROUP BY 1"
    """
    from orchestrator.api.history import run_query
    from orchestrator.reports.history_screen import show_rows

    answer = run_query(config, query)
    if as_json:
        print_json(answer)
    else:
        show_rows(screen_for(as_json), answer.columns, answer.rows)
    return ExitCode.PASSED


@wraps(trends)
def _unless_a_command_follows(context: typer.Context, **options: Any) -> None:
    name, defaults = context.invoked_subcommand, signature(trends).parameters
    if name is None:
        exiting(trends)(context=context, **options)
    elif any(value != defaults[key].default for key, value in options.items()):
        context.fail(f"Put the options after `{name}`.")


app.callback(invoke_without_command=True)(_unless_a_command_follows)
add_command(app, sql)
