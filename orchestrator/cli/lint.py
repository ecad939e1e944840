from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode


def lint(config: Config = None, as_json: AsJson = False) -> ExitCode:
    """Find checks that cannot fail, dead weight and holes. Never spends.

    Exit 1 on a finding. `lint_ignore: [RULE]` on a scenario, or in orchestrator.yaml, accepts one.

    Examples:
        orchestrator lint
    """
    from orchestrator.api.linting import lint_project
    from orchestrator.api.workspace import Workspace
    from orchestrator.reports.lint_screen import show_lint

    report = lint_project(Workspace.open(config))
    show_lint(screen_for(as_json), report)
    if as_json:
        print_json(report)
    return ExitCode.FAILED if report.findings else ExitCode.PASSED
