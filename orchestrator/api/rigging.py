"""Starts the gateway, the workers and the bot, and runs asynchronous work from plain code."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from decimal import Decimal
from typing import Any, TypeVar

from orchestrator.api.executing import dask_problems, executor_for
from orchestrator.api.metering import Replies, open_meter
from orchestrator.api.workspace import Workspace
from orchestrator.bots.opening import StagedBot, open_bot
from orchestrator.corpus.cast import Cast
from orchestrator.corpus.scenario import ContractCase, Dialogue, Scenario
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.events import Emit, Event
from orchestrator.gateway.providers import missing_keys
from orchestrator.money.guard import Guard
from orchestrator.money.ledger import Ledger
from orchestrator.planning.request import Request
from orchestrator.running.frozen import FrozenCatalog
from orchestrator.running.modelless import open_modelless
from orchestrator.running.reported import MeteredCalls
from orchestrator.running.rig import Rig
from orchestrator.running.unmetered import UnmeteredWatch
from orchestrator.spend import ZERO

T = TypeVar("T")


def check_ready(workspace: Workspace, request: Request, scenarios: Iterable[Scenario]) -> None:
    """What a run needs and a plan does not. Raises before anything has started."""
    project, cast = workspace.project, Cast(workspace.project)
    bot = project.settings.bot
    problems: list[Diagnostic] = []
    models: set[str] = set()
    talks = False
    for scenario in scenarios:
        body = scenario.body
        if isinstance(body, ContractCase):
            from orchestrator.running.contracts import contract_problems

            problems += contract_problems(project, scenario, body)
        elif isinstance(body, Dialogue):
            talks = True
            models.update(cast.models(body).values())
            if body.check_catalog and not project.settings.catalog.has_rows:
                fix = f"Set catalog.path or catalog.command in {project.file.name}."
                problem = "`check_catalog` needs a catalog with rows"
                problems.append(Diagnostic(problem, scenario.file, scenario.line, fix))
    if talks:
        problems += project.unset
        if request.executor:
            problems += dask_problems(project, request.executor)
        # Other bots may need no model at all; the gateway stops them at their first call.
        if bot.chat and bot.model:
            models.add(bot.model)
    if not request.recorded_only:
        problems += missing_keys(project, sorted(models))
    if problems:
        raise BadInput(*dict.fromkeys(problems))


@asynccontextmanager
async def open_rig(
    workspace: Workspace,
    request: Request,
    ledger: Ledger,
    emit: Emit,
    *,
    cap: Decimal,
    spent: Decimal = ZERO,
    needs_bot: bool = True,
    replies: Replies | None = None,
    scenarios: Sequence[Scenario] = (),
    catalog: FrozenCatalog | None = None,
) -> AsyncIterator[Rig]:
    project = workspace.project
    catalog = catalog or FrozenCatalog(project)
    witness = _Witness(ledger, emit)
    guard = Guard(cap, witness, spent)
    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(
            open_meter(workspace, request, guard, witness.record, replies)
        )
        functions = await stack.enter_async_context(open_modelless(project, gateway))
        await functions.prove(scenarios)
        bot = None
        if needs_bot:
            parallel = request.parallel or project.settings.parallel
            bot = await stack.enter_async_context(
                open_bot(
                    project,
                    gateway,
                    parallel=parallel,
                    mock_tools=request.mock_tools,
                    emit=witness.record,
                    awaits_environment=project.settings.catalog.copy_per_scenario,
                    executor=executor_for(workspace, request.executor),
                )
            )
            # Only now: the bot's setup may be what makes the database.
            await catalog.freeze(bot.stage.environment if isinstance(bot, StagedBot) else None)
        watch = UnmeteredWatch(
            project.settings.bot.model,
            workspace.bot,
            workspace.prices,
            guard,
            witness.metered,
            len({scenario.flow for scenario in scenarios if scenario.turns}),
            {i for i, measured in workspace.measurements.items() if not measured.opening},
        )
        yield Rig(project, guard, gateway, functions, bot, watch, catalog, workspace.bot.system)


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel the work, let it clean up, and raise KeyboardInterrupt."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        try:
            return asyncio.run(_cancelled_by_sigterm(work))
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
    # The caller has a loop of its own (a notebook, an async test), and loops do not nest.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


async def _cancelled_by_sigterm(work: Coroutine[Any, Any, T]) -> T:
    task = asyncio.current_task()
    is_ours = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if task and is_ours and threading.current_thread() is threading.main_thread():
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    return await work


class _Witness:
    """Passes each event to the ledger and only then to the listener."""

    def __init__(self, ledger: Ledger, emit: Emit) -> None:
        self.metered = MeteredCalls()
        self._ledger = ledger
        self._emit = emit

    def record(self, event: Event) -> None:
        self.metered.note(event)
        self._ledger.record(event)
        self._emit(event)

    def lease(self, usd: Decimal) -> bool:
        return self._ledger.lease(usd)
