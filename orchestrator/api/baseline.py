"""The project as it was at another commit."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.api.workspace import Site, Workspace
from orchestrator.repository import Export, Repository


@contextmanager
def exported_project(
    site: Site, repository: Repository, commit: str
) -> Iterator[tuple[Export, Path]]:
    """The commit's tree, and where the config is in it or would be."""
    with repository.exported(commit) as export:
        root = export.top / site.project_key
        root.mkdir(parents=True, exist_ok=True)
        # Both sides must see the same variables, and git does not hold this file.
        _lend(site.root / ".env", root / ".env")
        yield export, root / site.config.name


@contextmanager
def workspace_at(site: Site, repository: Repository, commit: str) -> Iterator[Workspace | None]:
    """None if it had no config yet; BadInput if it does not load. None of its code is run."""
    with exported_project(site, repository, commit) as (export, config):
        then = Workspace.open(config) if config.is_file() else None
        if then:
            then.repository = export
        yield then


def _lend(source: Path, target: Path) -> None:
    """By a link where there are links, so that no key is left behind in a temporary folder."""
    if source.is_file() and not target.is_dir():
        target.unlink(missing_ok=True)
        try:
            target.symlink_to(source)
        except OSError:
            shutil.copyfile(source, target)
