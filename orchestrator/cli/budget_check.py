from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode


def check(config: Config = None, as_json: AsJson = False) -> ExitCode:
    """Hold the corpus to its turn budget. No model, no key.

    Examples:
        orchestrator budget check
    """
    from orchestrator.api.budget import check_budget
    from orchestrator.api.workspace import Workspace

    count = check_budget(Workspace.open(config))
    screen = screen_for(as_json)
    screen.table([("flow", "turns"), *((f, str(n)) for f, n in count.by_flow.items())], "<>")
    screen.line()
    for violation in count.violations:
        screen.paragraph(violation, colour="red")
    if not count.violations:
        cap = "" if count.cap is None else f" of {count.cap}"
        screen.line(f"Within budget: {count.scenarios} scenarios, {count.turns}{cap} turns.")
    if as_json:
        print_json(count)
    return ExitCode.FAILED if count.violations else ExitCode.PASSED
