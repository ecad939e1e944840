from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode


def check(
    base: Annotated[
        str | None, Option(metavar="REF", help="Also show what has changed since this ref.")
    ] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a pull request comment.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    """Hold the corpus to its cap and the smoke set to its ceiling. No model, no key.

    Examples:
        orchestrator budget check
        orchestrator budget check --base origin/main --markdown comment.md
    """
    from orchestrator.api.budget_check import check_budget, run_of_this_commit
    from orchestrator.api.report_files import ReportFiles
    from orchestrator.api.workspace import Workspace
    from orchestrator.reports.budget_screen import show_budget

    ReportFiles(markdown=markdown).clear()
    workspace = Workspace.open(config)
    result = check_budget(workspace, base)
    show_budget(screen_for(as_json), result)
    if markdown:
        from orchestrator.reports.budget_comment import budget_comment

        markdown.write_bytes(budget_comment(result, run_of_this_commit(workspace)).encode())
    if as_json:
        print_json(result)
    return ExitCode.FAILED if result.violations else ExitCode.PASSED
