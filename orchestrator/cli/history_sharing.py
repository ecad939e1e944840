from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.common import AsJson, Config, print_json, screen_for
from orchestrator.errors import ExitCode
from orchestrator.reports.text import counted

if TYPE_CHECKING:
    from orchestrator.history.remote import Transfer


def push(config: Config = None, as_json: AsJson = False) -> ExitCode:
    """Send this machine's runs to history.remote. Safe to repeat or interrupt.

    Examples:
        orchestrator history push
    """
    from orchestrator.api.sharing import Sharing

    return _shown("Pushed", Sharing.of(config).push(), as_json)


def pull(config: Config = None, as_json: AsJson = False) -> ExitCode:
    """Fetch the team's runs from history.remote. Safe to repeat or interrupt.

    Examples:
        orchestrator history pull && orchestrator budget status
    """
    from orchestrator.api.sharing import Sharing

    return _shown("Pulled", Sharing.of(config).pull(), as_json)


def prune(
    days: Annotated[int, typer.Option(metavar="N", min=0, help="Keep the last N days.")] = 30,
    config: Config = None,
    as_json: AsJson = False,
) -> ExitCode:
    """Drop this machine's old transcripts and recordings. Spend and results stay.

    Examples:
        orchestrator history prune --days 14
    """
    from orchestrator.api.sharing import prune_history

    pruned = prune_history(config, days)
    if as_json:
        print_json(pruned)
    else:
        screen_for(as_json).paragraph(
            f"Dropped the transcripts of {counted(pruned.runs, 'run')} and "
            f"{counted(pruned.recordings, 'recording')} ({pruned.bytes / 1e6:.1f} MB)."
        )
    return ExitCode.PASSED


def _shown(verb: str, transfer: "Transfer", as_json: bool) -> ExitCode:
    screen = screen_for(as_json)
    recordings = f" and {counted(transfer.recordings, 'recording')}" if transfer.recordings else ""
    screen.line(f"{verb} {counted(transfer.runs, 'run')}{recordings}.")
    for problem in transfer.problems[:5]:
        screen.paragraph(problem, "Not done: ", "yellow")
    if as_json:
        print_json(transfer)
    return ExitCode.NO_VERDICT if transfer.problems else ExitCode.PASSED
