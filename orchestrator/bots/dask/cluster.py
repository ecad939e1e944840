"""A Dask client, on the user's cluster or on one that lasts for this run."""

import asyncio
import logging
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import dask.config
import distributed

from orchestrator.errors import BadInput, Diagnostic
from orchestrator.gateway.gateway import LOOPBACK
from orchestrator.workers.process import Process, ProcessFailed

# A Dask worker only looks after processes, so more would not run the bot any sooner.
LOCAL_WORKERS = 2
CONNECT_SECONDS = 10
JOIN_SECONDS = 60
# Client and Scheduler, whose constructors are only partly typed.
_DASK: Any = distributed


@asynccontextmanager
async def open_client(address: str) -> AsyncIterator[Any]:
    """Connected, with at least one worker there. Raises BadInput."""
    async with AsyncExitStack() as stack:
        stack.enter_context(_quiet())
        client = await _connected(stack, address)
        if not await _have_joined(client, 1):
            problem = f"the Dask scheduler at {address} has had no worker for {JOIN_SECONDS} s"
            raise BadInput(Diagnostic(problem, fix=f"Start one: dask worker {address}"))
        yield client


@asynccontextmanager
async def open_local_client(environment: Mapping[str, str]) -> AsyncIterator[Any]:
    """Not LocalCluster, whose workers inherit our keys and import the user's script again."""
    async with AsyncExitStack() as stack:
        stack.enter_context(_quiet())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dask-"))
        # Dask always opens an HTTP port. With no routes it serves nothing.
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            scheduler = _DASK.Scheduler(
                host=LOOPBACK, port=0, dashboard=False, dashboard_address=f"{LOOPBACK}:0"
            )
        await stack.enter_async_context(scheduler)
        workers = []
        for _ in range(LOCAL_WORKERS):
            workers.append(await _start_worker(scheduler.address, Path(folder), environment))
            stack.push_async_callback(workers[-1].stop)
        client = await _connected(stack, scheduler.address)
        if not await _have_joined(client, len(workers), lambda: any(w.code for w in workers)):
            worst = max(workers, key=lambda worker: worker.ended.is_set())
            raise BadInput(worst.explained("a local Dask worker did not start"))
        yield client


async def _start_worker(scheduler: str, folder: Path, environment: Mapping[str, str]) -> Process:
    command = [
        *(sys.executable, "-m", "distributed.cli.dask_worker", scheduler),
        *("--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"),
        *("--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--local-directory", str(folder)),
    ]
    environment = {**environment, "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}
    try:
        return await Process.start(command, folder, environment)
    except ProcessFailed as error:
        raise BadInput(f"a local Dask worker {error}") from None


async def _connected(stack: AsyncExitStack, address: str) -> Any:
    try:
        client = _DASK.Client(
            address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS
        )
        return await stack.enter_async_context(client)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        fix = "Check --scheduler, and that the scheduler is running."
        raise BadInput(Diagnostic(f"no Dask scheduler at {address}: {error}", fix=fix)) from None


async def _have_joined(
    client: Any, count: int, is_hopeless: Callable[[], bool] = lambda: False
) -> bool:
    clock = asyncio.get_running_loop().time
    deadline = clock() + JOIN_SECONDS
    while len(await client.nthreads()) < count:
        if is_hopeless() or clock() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs to stderr, with tracebacks, what we report in our own words."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
