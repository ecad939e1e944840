"""The project's functions that may call no model: those of verdict and contract cases."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from orchestrator.config.project import Project
from orchestrator.corpus.scenario import FunctionCall, Scenario, VerdictCase
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.gateway.gateway import Gateway
from orchestrator.gateway.line import Line
from orchestrator.gateway.tab import Mode, Tab
from orchestrator.running.frozen import own_environment
from orchestrator.workers.functions import FunctionError, Functions, open_functions


class Modelless:
    def __init__(self, functions: Functions, line: Line, timeout: float) -> None:
        self._functions = functions
        self._line = line
        self._timeout = timeout
        self._one_at_a_time = asyncio.Lock()  # so that a model call is laid at the right door

    async def prove(self, scenarios: Iterable[Scenario]) -> None:
        """Imports each verdict case's function before anything is spent. Raises BadInput."""
        firsts: dict[str, Scenario] = {}
        for scenario in scenarios:
            if isinstance(scenario.body, VerdictCase):
                firsts.setdefault(scenario.body.call.target, scenario)
        problems = []
        for target, scenario in firsts.items():
            place: dict[str, Any] = {"file": scenario.file, "line": scenario.line}
            tab = Tab(scenario.id, mode=Mode.FORBIDDEN)
            try:
                with self._line.serving(tab):
                    await self._functions.load(target)
            except BadInput as error:
                found = [
                    each if each.file else replace(each, **place) for each in error.diagnostics
                ]
                problems += [] if tab.faults else found
            if tab.faults:
                problems.append(Diagnostic(f"importing {target}: {tab.faults[0].message}", **place))
        if problems:
            raise BadInput(*problems)

    async def call(self, call: FunctionCall, case: Tab) -> Any:
        """Raises FunctionError, and does so too if a model was called, even to no effect."""
        tab = Tab(case.scenario, case.iteration, Mode.FORBIDDEN)
        async with self._one_at_a_time:
            with self._line.serving(tab):
                try:
                    returned = await self._functions.call(
                        call.target, call.args, call.kwargs, self._timeout
                    )
                except FunctionError:
                    if not tab.faults:
                        raise
        if tab.faults:
            raise FunctionError(tab.faults[0].message)
        return returned


@asynccontextmanager
async def open_modelless(project: Project, gateway: Gateway) -> AsyncIterator[Modelless]:
    line = gateway.line()
    # Served throughout, so that a call from a stray thread between two cases is refused too.
    with line.serving(Tab("", mode=Mode.FORBIDDEN)):
        environment = line.environment(own_environment(project))
        async with open_functions(project, environment) as functions:
            yield Modelless(functions, line, project.settings.timeout)
