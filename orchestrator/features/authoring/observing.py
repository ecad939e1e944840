"""Makes a flaky gate an observation, with its record as the reason."""

from datetime import date, timedelta

from orchestrator.config.project import Project
from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.corpus.loading import read_scenarios
from orchestrator.corpus.scenario import Scenario
from orchestrator.documents.text import read_bytes
from orchestrator.documents.yaml_editor import items_of, with_item
from orchestrator.features.authoring.saving import is_foreign, write_file
from orchestrator.history.flakiness import Rate

_UNTIL_REVIEW = timedelta(days=30)


def make_observation(project: Project, scenario: Scenario, flaps: Rate, today: date) -> None:
    """Writes `tier`, `why` and `review_by` into the scenario's file, and changes no other line."""
    file = scenario.file
    content = read_bytes(project.root / file, file)
    if is_foreign(file, content):
        raise BadInput(Diagnostic("is in another tool's format", file, fix="Import it first."))
    found = [(each.id, each.fingerprint) for each in read_scenarios(project, file, content)]
    if (scenario.id, scenario.fingerprint) not in found:
        raise BadInput(Diagnostic("changed just now", file, fix="Try again."))
    index = found.index((scenario.id, scenario.fingerprint))
    entry = {
        **items_of(content, file)[index],
        "tier": "observation",
        "why": f"Flaky. It passed {flaps.passed} of {flaps.total} attempts with nothing changed.",
        "review_by": (today + _UNTIL_REVIEW).isoformat(),
    }
    write_file(project, file, with_item(content, file, index, entry))
