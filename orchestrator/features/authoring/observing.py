"""Makes a flaky gate an observation, with its record as the reason."""

from datetime import date, timedelta

from orchestrator.config.project import Project
from orchestrator.corpus.scenario import Scenario
from orchestrator.features.authoring.editing import edited
from orchestrator.features.authoring.saving import write_file
from orchestrator.history.flakiness import Rate

_UNTIL_REVIEW = timedelta(days=30)


def make_observation(project: Project, scenario: Scenario, flaps: Rate, today: date) -> None:
    """Writes `tier`, `why` and `review_by` into the scenario's file, and changes no other line."""
    labels = {
        "tier": "observation",
        "why": f"Flaky. It passed {flaps.passed} of {flaps.total} attempts with nothing changed.",
        "review_by": (today + _UNTIL_REVIEW).isoformat(),
    }
    content, _ = edited(project, scenario, lambda entry: entry | labels)
    write_file(project, scenario.file, content)
