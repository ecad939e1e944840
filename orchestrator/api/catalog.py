"""The project's catalog, for commands that do not start the bot."""

from orchestrator.api.workspace import Workspace
from orchestrator.catalog.reading import read_file
from orchestrator.checks.names import Names


def catalog_names(workspace: Workspace) -> Names:
    """Runs no command, so it lacks the names that `catalog.command` or `bot.setup` would bring."""
    settings = workspace.project.settings
    catalog = settings.catalog
    if not catalog.path or (
        settings.bot.setup.run and not (workspace.root / catalog.path).exists()
    ):
        return Names(catalog.names)
    return Names([*catalog.names, *read_file(workspace.root, catalog).names])
