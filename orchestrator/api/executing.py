"""Wires in the executor that a request asks for."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import PurePath

from orchestrator.api.workspace import Workspace
from orchestrator.bots.opening import Executor, here
from orchestrator.config.project import Project
from orchestrator.errors import Diagnostic
from orchestrator.gateway.keys import Keys
from orchestrator.planning.executor import Dask


def dask_problems(project: Project, dask: Dask) -> Iterator[Diagnostic]:
    bot, file = project.settings.bot, project.file.name
    if find_spec("distributed") is None:
        fix = "Install the `dask` extra, or: pip install distributed"
        yield Diagnostic("--executor dask needs the package `distributed`", fix=fix)
    if bot.chat or bot.http:
        kind = "a chat" if bot.chat else "an http"
        fix = "Drop --executor, and raise --parallel or use --shard."
        problem = f"--executor dask runs python and command bots, and this is {kind} bot"
        yield Diagnostic(problem, file, fix=fix)
    command = bot.command if isinstance(bot.command, str) else " ".join(bot.command or ())
    if Keys(project).redact(command) != command:
        fix = "Have the program read the variable, which will hold a throwaway token."
        yield Diagnostic("bot.command holds a real key, which no Dask worker gets", file, fix=fix)
    if dask.scheduler and project.settings.catalog.copy_per_scenario:
        problem = "catalog.copy_per_scenario makes its copies here, out of a cluster's reach"
        yield Diagnostic(problem, file, fix="Drop --scheduler, or use --shard.")


def executor_for(workspace: Workspace, dask: Dask | None) -> Executor:
    if dask is None:
        return here
    from orchestrator.bots.dask.program import DaskProgram

    sources = _sources(workspace) if dask.scheduler else []
    return partial(DaskProgram, scheduler=dask.scheduler, sources=sources)


def _sources(workspace: Workspace) -> list[str]:
    """The files that flows or the bot claim, and all others in the bot's language."""
    ownership, named = workspace.files.ownership, workspace.bot.files
    endings = tuple({PurePath(name).suffix for name in named} - {""})
    return [
        name
        for name in sorted({*named, *workspace.files.names})
        if (ownership.is_claimed(name) or name.endswith(endings)) and not ownership.is_ignored(name)
    ]
