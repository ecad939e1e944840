from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode

Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained page.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]
Markdown = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")
]


def report(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="Run ids or folders. Default: the last run."),
    ] = None,
    html: Html = None,
    junit: Junit = None,
    markdown: Markdown = None,
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    """Write a run as HTML, JUnit or Markdown; merge shards into one verdict. Free.

    Exits as the run did. 0: passed. 1: a gate failed. 4: no verdict, or a shard is missing.

    Examples:
        orchestrator report --html report.html
        orchestrator report shards/ --junit junit.xml
    """
    from orchestrator.api.report_files import ReportFiles
    from orchestrator.api.reporting import read_report
    from orchestrator.reports.run_screen import show_recap, show_run

    files = ReportFiles(html, junit, markdown)
    files.clear()
    made = read_report(config, runs or [])
    files.write(made)
    screen = screen_for(as_json)
    if files.by_option or as_json:
        show_recap(screen, made.run)
    else:
        show_run(screen, made.run, (attempt.trace for attempt in made.attempts))
    for path in files.by_option.values():
        screen.line(f"Wrote {path}")
    if as_json:
        print_json(made.run)
    return made.run.exit_code
