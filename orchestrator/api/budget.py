"""The corpus against its turn budget."""

from pathlib import Path

from orchestrator.api.options import Where
from orchestrator.api.workspace import Workspace
from orchestrator.corpus.turn_budget import TurnCount, count_turns


def check_budget(workspace: Workspace) -> TurnCount:
    measured = {**workspace.lock.simulated, **workspace.lock.real}
    before = {scenario_id: row.size.turns for scenario_id, row in measured.items()}
    return count_turns(workspace.project, workspace.corpus, before)


def assert_within_budget(config: Where | None = None) -> None:
    """Raises AssertionError if the corpus is outside budget.yaml. No model, no key."""
    __tracebackhide__ = True
    count = check_budget(Workspace.open(Path(config) if config else None))
    if count.violations:
        raise AssertionError("\n".join(count.violations))
