"""Puts a bot's program on a cluster, once every worker has shown that it can run it."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.bots.dask import host
from orchestrator.bots.dask.cluster import open_client, open_local_client
from orchestrator.bots.dask.crew import CLOSE_SECONDS, START_SECONDS, Crew
from orchestrator.bots.dask.link import Link, Lost
from orchestrator.bots.program import Program, Speaker, Start
from orchestrator.bots.stage import Stage
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.workers.process import despite_cancellation


@dataclass(frozen=True, slots=True)
class DaskProgram:
    stage: Stage
    program: Program
    scheduler: str | None  # None: a cluster on this machine, for this run
    sources: Sequence[str]  # the files that a worker must have just as they are here

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Start]:
        stage, line = self.stage, self.stage.gateway.line()
        sources = host.hashes(stage.place.root, self.sources)
        brief = host.Brief(self.program, stage.place, stage.gateway.url, sources)
        # A worker has a machine's variables of its own, and ours may hold other secrets.
        chosen = {*stage.project.settings.bot.env, *line.environment({})}
        own = stage.place.activated(os.environ).items()
        withheld = {(name, value) for name, value in own if name not in chosen}
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(
                open_client(self.scheduler)
                if self.scheduler
                else open_local_client(line.environment(os.environ))
            )
            workers = sorted(await client.nthreads())
            crew = Crew([await _enlist(stack, client, address, brief) for address in workers])

            async def start(environment: Mapping[str, str]) -> Speaker:
                return await crew.start(dict(environment.items() - withheld))

            yield start


async def _enlist(stack: AsyncExitStack, client: Any, address: str, brief: host.Brief) -> Link:
    who, ours = f"the Dask worker at {address}", host.release()
    fix = f"Install scenario-orchestrator {ours} for every worker."
    try:
        theirs = (await client.run(host.install, workers=[address]))[address]
        if theirs != ours:
            raise BadInput(Diagnostic(f"{who} has release {theirs} of orchestrator", fix=fix))
        link = await Link.open(address, client.security)
        stack.push_async_callback(lambda: despite_cancellation(link.close(CLOSE_SECONDS)))
        refusal = (await link.ask(START_SECONDS, "prepare", 0, brief)).error
    except ImportError as error:
        raise BadInput(Diagnostic(f"{who} cannot run the bot: {error}", fix=fix)) from None
    except (OSError, Lost):
        fix = "This machine must be able to connect to each worker, as well as to the scheduler."
        raise BadInput(Diagnostic(f"{who} does not answer", fix=fix)) from None
    if refusal:
        problem = (
            refusal.diagnostics[0] if isinstance(refusal, BadInput) else Diagnostic(str(refusal))
        )
        raise BadInput(replace(problem, message=f"{who} cannot run the bot: {problem.message}"))
    return link
