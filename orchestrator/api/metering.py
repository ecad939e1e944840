"""Opens the project's gateway, with its stand-ins and its recordings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from orchestrator.api.workspace import Workspace
from orchestrator.events import Emit
from orchestrator.gateway.gateway import LOOPBACK, Gateway, open_gateway
from orchestrator.gateway.recordings.differences import compare_recorded
from orchestrator.gateway.recordings.library import Library
from orchestrator.gateway.recordings.replies import Replies as Replies
from orchestrator.gateway.recordings.store import Store
from orchestrator.gateway.stand_in import StandIn
from orchestrator.money.guard import Guard
from orchestrator.planning.request import Request
from orchestrator.workers.functions import Functions, open_functions


@asynccontextmanager
async def open_meter(
    workspace: Workspace, request: Request, guard: Guard, emit: Emit, replies: Replies | None
) -> AsyncIterator[Gateway]:
    """Without `replies` there is no run, as in a probe, and nothing is written."""
    project = workspace.project
    settings = project.settings.recordings
    library = None
    if settings.enabled:
        folder = workspace.home.recordings
        library = Library(folder, settings, workspace.project_key, read_only=replies is None)
    parallel = request.parallel or project.settings.parallel
    host = (request.executor and request.executor.gateway_host) or LOOPBACK
    # A stand-in is the far side of the gateway, so it has workers and no line of its own.
    async with open_functions(project, project.environment, parallel=parallel) as offline:
        stand_ins = {}
        for name, provider in project.settings.providers.items():
            if target := provider.stand_in:
                answer = partial(_ask_stand_in, offline, target, project.settings.timeout)
                stand_ins[name] = StandIn(answer, await offline.load(target))
        async with open_gateway(
            project,
            workspace.prices,
            guard,
            emit,
            stand_ins,
            host,
            library=library,
            replies=replies,
        ) as gateway:
            gateway.default_mode = request.mode
            yield gateway


def compare_requests(workspace: Workspace, before: str, after: str) -> str | None:
    """Where two recorded requests first differ, given their keys."""
    return compare_recorded(Store(workspace.home.recordings), before, after)


async def _ask_stand_in(functions: Functions, target: str, timeout: float, body: Any) -> Any:
    return await functions.call(target, (body,), timeout=timeout)
