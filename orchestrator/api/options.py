"""Options as people and programs give them, made into a request."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from os import PathLike
from pathlib import Path

from orchestrator.api.workspace import Workspace, relative
from orchestrator.config.fluxloop import FluxLoopSettings
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.planning.request import Request

Where = str | PathLike[str]


def words(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def keywords(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return tuple(word.lower() for word in words(given))


def amount(given: str | float | Decimal | None) -> Decimal | None:
    if given is None:
        return None
    try:
        usd = Decimal(str(given).strip().removeprefix("$"))
    except InvalidOperation:
        usd = Decimal("NaN")
    if not usd.is_finite() or usd < 0:
        raise BadInput(f"--max-usd takes a dollar figure such as 0.50, not {given!r}")
    return usd


def shard_of(given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", given.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        fix = "Shards count from 1: --shard 1/4 to --shard 4/4."
        raise BadInput(Diagnostic(f"--shard takes I/N, not {given!r}", fix=fix))
    return int(match[1]), int(match[2])


def opened(
    config: Where | None, paths: Sequence[Where], request: Request
) -> tuple[Workspace, Request]:
    """The project, with the request's path arguments loaded and selected."""
    places = [Path(path).absolute() for path in paths]
    workspace = Workspace.open(
        Path(config) if config else None, places, mock_tools=request.mock_tools
    )
    selected = tuple(relative(place, workspace.root) for place in places)
    return workspace, replace(request, selection=replace(request.selection, paths=selected))


def with_default_iterations(workspace: Workspace, request: Request) -> Request:
    """fluxloop.yaml's, unless the request has its own or must not pay for samples."""
    settings = workspace.project.settings
    if not isinstance(settings, FluxLoopSettings) or settings.iterations == 1:
        return request
    if request.iterations or request.recorded_only or request.cover:
        return request
    return replace(request, iterations=settings.iterations)
