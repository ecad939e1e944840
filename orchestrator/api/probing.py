"""Runs the bot on recordings alone, to learn what a run would really pay for."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from orchestrator.api.rigging import check_ready, open_rig, run_to_end
from orchestrator.api.workspace import Workspace
from orchestrator.errors import BadInput
from orchestrator.events import Event
from orchestrator.gateway.tab import Mode, Tab
from orchestrator.outcome import Attempt
from orchestrator.planning.probed import Probe
from orchestrator.planning.request import Request
from orchestrator.running.scheduler import Job, Scheduler
from orchestrator.spend import ZERO


def probe(workspace: Workspace, request: Request, ids: Iterable[str]) -> dict[str, Probe] | None:
    """It leaves no run behind. A scenario that the bot crashed on has no entry.

    None if the bot answered with no call in sight, which does not show that it is free.
    """
    request = replace(request, recorded_only=True, cover=False, fresh=False, iterations=None)
    scenarios = [s for s in map(workspace.corpus.by_id.__getitem__, ids) if s.turns]
    check_ready(workspace, request, scenarios)
    probes = {}

    def note(attempt: Attempt, tab: Tab) -> None:
        if tab.need or attempt.result.status != "errored":
            reused_usd = sum((call.saved_usd for call in tab.calls), ZERO)
            probes[tab.scenario] = Probe(tab.need, reused_usd, attempt.result.status == "failed")

    async def work() -> bool:
        async with open_rig(
            workspace, request, _NoSpending(), lambda event: None, cap=ZERO, scenarios=scenarios
        ) as rig:
            parallel = request.parallel or workspace.project.settings.parallel
            jobs = [Job(scenario, Mode.RECORDED_ONLY) for scenario in scenarios]
            if stopped := await Scheduler(rig, note, parallel=parallel).run(jobs):
                raise BadInput(f"the probe could not finish. {stopped}")
            return rig.watch.saw_nothing

    saw_nothing = run_to_end(work()) if scenarios else False
    return None if saw_nothing else probes


class _NoSpending:
    def record(self, event: Event) -> None:
        pass

    def lease(self, usd: Decimal) -> bool:
        return False
