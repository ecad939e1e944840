"""`orchestrator.plan` and `orchestrator.run`. Neither prints or prompts."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from orchestrator.api.listener import Listener
from orchestrator.api.options import (
    Where,
    amount,
    keywords,
    opened,
    shard_of,
    with_default_iterations,
    words,
)
from orchestrator.api.planning import make_plan
from orchestrator.api.workspace import Workspace
from orchestrator.errors import BadInput, Diagnostic, did_you_mean
from orchestrator.outcome import Run
from orchestrator.planning.request import Request, Selection
from orchestrator.plans import Plan

Words = str | Iterable[str] | None


class Options(TypedDict, total=False):
    """Named like the command's options. One that repeats there takes a string or a list here."""

    config: Where | None
    paths: Where | Iterable[Where] | None
    flow: Words
    smoke: bool
    affected: bool
    base: str | None
    scenario: Words
    tag: Words
    all: bool
    tier: Words
    kind: Words
    yes: bool
    max_usd: str | float | Decimal | None
    parallel: int | None
    fresh: bool
    iterations: int | None
    fail_fast: bool
    probe: bool
    cover: bool
    recorded_only: bool
    mock_tools: bool
    shard: str | None


def plan(**options: Unpack[Options]) -> Plan:
    """What would run, why, and for how much. Never spends. Bad input raises ValueError."""
    workspace, request = _opened(options)
    return make_plan(workspace, with_default_iterations(workspace, request))


def run(
    *, resume: bool | str = False, output_dir: Where | None = None, **options: Unpack[Options]
) -> Run:
    """Plans and runs. A refusal is a run whose verdict is "refused"; `yes` confirms in advance."""
    result = run_with(Listener(yes=options.get("yes", False)), options, resume, output_dir)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def run_with(
    listener: Listener,
    options: Options,
    resume: bool | str = False,
    output_dir: Where | None = None,
) -> Run:
    workspace, request = _opened(options)
    from orchestrator.api.running import resume_run, run_request

    folder = Path(output_dir) if output_dir else None
    if not resume:
        return run_request(workspace, with_default_iterations(workspace, request), listener, folder)
    limits: dict[str, Any] = {"max_usd": request.max_usd, "parallel": request.parallel}
    if request != Request(**limits):
        problem = "--resume keeps the selection and options of the run that it finishes"
        raise BadInput(Diagnostic(problem, fix="Give it none but --max-usd and --parallel."))
    parent = None if resume is True else resume
    return resume_run(workspace, parent, listener, output_dir=folder, **limits)


def _opened(options: Options) -> tuple[Workspace, Request]:
    _reject_unknown(options)
    selection = Selection(
        flows=words(options.get("flow")),
        smoke=options.get("smoke", False),
        affected=options.get("affected", False),
        base=options.get("base"),
        scenarios=words(options.get("scenario")),
        tags=words(options.get("tag")),
        all=options.get("all", False),
        tiers=keywords(options.get("tier")),
        kinds=keywords(options.get("kind")),
    )
    request = Request(
        selection,
        max_usd=amount(options.get("max_usd")),
        parallel=options.get("parallel"),
        fresh=options.get("fresh", False),
        iterations=options.get("iterations"),
        fail_fast=options.get("fail_fast", False),
        probe=options.get("probe", False),
        cover=options.get("cover", False),
        recorded_only=options.get("recorded_only", False),
        mock_tools=options.get("mock_tools", False),
        shard=shard_of(options.get("shard")),
    )
    paths = options.get("paths") or ()
    listed = [paths] if isinstance(paths, str | PathLike) else list(paths)
    return opened(options.get("config"), listed, request)


def _reject_unknown(options: Mapping[str, object]) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        hint = did_you_mean(name, Options.__annotations__) or ""
        raise TypeError(f"unexpected keyword argument {name!r}. {hint}".strip())
