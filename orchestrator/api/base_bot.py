"""The bot of another commit or another config, set up to run today's scenarios."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.api.baseline import exported_project
from orchestrator.api.changes import repository_of
from orchestrator.api.sources import ProjectFiles
from orchestrator.api.workspace import Workspace
from orchestrator.config.loading import BUDGET, load_project
from orchestrator.config.project import Project
from orchestrator.corpus.loading import load_corpus
from orchestrator.corpus.scenario import Corpus
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.repository import Export
from orchestrator.workers.place import Place


@contextmanager
def base_of(head: Workspace, ref: str) -> Iterator[Workspace]:
    """The merge base's code and settings, with the head's scenarios, budget, .env and history."""
    repository = repository_of(head, "--base")
    commit = repository.base(ref).commit
    with exported_project(head, repository, commit) as (export, config):
        try:
            base = _opened(head, export, config)
        except BadInput as error:
            problems = (replace(d, message=f"at {ref}: {d.message}") for d in error.diagnostics)
            raise BadInput(*problems) from None
        yield base


def base_from(head: Workspace, config: Path) -> Workspace:
    """Another config's bot, with the head's scenarios, budget and history."""
    return _beside(head, replace(load_project(config), budget=head.project.budget), head.corpus)


def check_runnable(base: Workspace) -> None:
    """Refuses where the head's bot would answer in the base's name."""
    bot, root = base.project.settings.bot, base.root
    if bot.http and not bot.http.start:
        problem = "--base cannot sample an HTTP bot that it does not start"
        raise BadInput(Diagnostic(problem, fix="Set bot.http.start, or drop --base."))
    if bot.python:
        package = bot.python.partition(":")[0].partition(".")[0]
        listed = {**base.project.environment, **bot.env}.get("PYTHONPATH", "").split(os.pathsep)
        cwd = root / (bot.cwd or ".")
        folders = [root, cwd, *(cwd / entry for entry in listed if entry)]
        top = base.repository.top if base.repository else root
        own = (folder for folder in folders if folder.is_relative_to(top))
        if not any((f / package).is_dir() or (f / f"{package}.py").is_file() for f in own):
            fix = (
                "An installed copy would be today's code. Put its folder in bot.cwd or PYTHONPATH."
            )
            raise BadInput(Diagnostic(f"the base's tree has no module {package}", fix=fix))


def _opened(head: Workspace, export: Export, config: Path) -> Workspace:
    if not config.exists():  # the change that brings the first config
        shutil.copyfile(head.config, config)
    config.with_name(BUDGET).unlink(missing_ok=True)
    project = load_project(config)
    files = head.corpus.files
    with suppress(BadInput):
        files = load_corpus(project).files  # so that they are not taken for the bot's
    corpus = replace(head.corpus, files=(*files, *head.corpus.files))
    base = _beside(head, _under(head, project, export), corpus)
    base.repository = export
    # From its own settings, so that its version is the one that a checkout of it gets.
    base.files = ProjectFiles(project, corpus, base.bot, export)
    return base


def _beside(head: Workspace, project: Project, corpus: Corpus) -> Workspace:
    if project.simulated != head.project.simulated:
        raise BadInput("a stand-in answers one side only, so the two cannot be compared")
    base = Workspace(project, corpus, mock_tools=head.bot.mocks_tools)
    base.home, base.project_key, base.actor = head.home, head.project_key, head.actor
    base.lock, base.sharing = head.lock, head.sharing
    return base


def _under(head: Workspace, project: Project, export: Export) -> Project:
    own, heads = project.settings, head.project.settings
    bot = own.bot.model_copy(update={"interpreter": str(Place.of(head.project).interpreter)})
    models = heads.models.model_copy(update=own.models.model_dump(exclude_none=True))
    # Ahead of an editable install, which points at the head's code.
    paths = [str(src) for src in (project.root / "src", export.top / "src") if src.is_dir()]
    for entry in filter(None, project.environment.get("PYTHONPATH", "").split(os.pathsep)):
        with suppress(ValueError):
            paths.append(str(export.top / Path(entry).relative_to(export.origin.top)))
        paths.append(entry)
    search = {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}
    return replace(
        project,
        settings=own.model_copy(update={"bot": bot, "models": models}),
        budget=head.project.budget,
        environment={**project.environment, **search},
    )
