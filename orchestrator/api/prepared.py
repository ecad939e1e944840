"""A plan that is shown first and run later, whole or in part."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from orchestrator.api.listener import Listener
from orchestrator.api.options import Options, opened
from orchestrator.api.planning import make_plan
from orchestrator.api.workspace import Workspace
from orchestrator.outcome import Run
from orchestrator.planning import policy
from orchestrator.planning.planner import part_of
from orchestrator.planning.request import Request
from orchestrator.plans import Plan


@dataclass(frozen=True, slots=True)
class Prepared:
    workspace: Workspace
    request: Request
    plan: Plan

    @classmethod
    def of(cls, options: Options) -> "Prepared":
        workspace, request = opened(options)
        workspace.sharing.pull_before_run()
        return cls(workspace, request, make_plan(workspace, request))

    @property
    def ids(self) -> set[str]:
        return {*(row.id for row in self.plan.scenarios), *self.plan.swept}

    def run(self, ids: Collection[str], listener: Listener) -> Run:
        """A part keeps the whole plan's refusal, confirmation and cap."""
        from orchestrator.api.governed import Undertaking
        from orchestrator.api.running import run_plan

        plan = self.plan
        if not self.ids <= set(ids):
            plan = part_of(plan, ids)
            turns = sum(row.turns for row in plan.scenarios)
            is_full = policy.is_full_run(turns, self.workspace.corpus.configured_turns)
            plan = replace(plan, full_run=plan.full_run and is_full)
        return run_plan(self.workspace, Undertaking(plan, self.request), listener)
