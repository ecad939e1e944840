"""The project's catalog, for commands that do not start the bot."""

from orchestrator.api.workspace import Workspace
from orchestrator.checks.names import Names


def catalog_names(workspace: Workspace) -> Names:
    return Names(workspace.project.settings.catalog.names)
