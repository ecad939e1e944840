"""The project as it was at another commit."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.api.workspace import Workspace, relative
from orchestrator.repository import Repository


@contextmanager
def workspace_at(
    workspace: Workspace, repository: Repository, commit: str
) -> Iterator[Workspace | None]:
    """None if it had no config yet; BadInput if it does not load. None of its code is run."""
    with repository.exported(commit) as tree:
        root = tree / workspace.project_key
        if not (root / workspace.config.name).is_file():
            yield None
            return
        # Both sides must see the same variables, and git does not hold this file.
        if (workspace.root / ".env").is_file() and not os.path.lexists(root / ".env"):
            shutil.copyfile(workspace.root / ".env", root / ".env")
        then = Workspace.open(root / workspace.config.name)
        # Every file that git has, as at the head: a prompt may be hidden, or above the project.
        then.repository = None
        then.files.names = {
            relative(Path(folder, name), root): None
            for folder, _, names in os.walk(tree)
            for name in names
        }
        yield then
