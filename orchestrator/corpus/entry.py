"""What every kind of scenario has in a file."""

from abc import abstractmethod
from datetime import date
from typing import Annotated

from pydantic import BeforeValidator

from orchestrator.checks.expect import Given, ScenarioPart
from orchestrator.corpus.scenario import Body
from orchestrator.documents.fields import Many, Text
from orchestrator.documents.scalars import Invalid
from orchestrator.plans import Tier


def _day(given: object) -> date:
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise Invalid(f"{given} is not a date", "Write it as YYYY-MM-DD.") from None


Day = Annotated[date, BeforeValidator(_day)]


class Entry(ScenarioPart):
    name: str = ""
    flow: Given | None = None
    mechanism: Text | None = None
    tier: Tier = "gating"
    smoke: bool = False
    tags: Many[Given] = ()
    why: Text | None = None
    review_by: Day | None = None
    lint_ignore: Many[Given] = ()

    @abstractmethod
    def body(self) -> Body: ...

    def warnings(self) -> list[str]:
        """What loads, but probably not as its author meant."""
        return []

    def refuse_gating(self, why: str) -> None:
        """For the kinds that only watch."""
        if self.tier == "gating" and "tier" in self.model_fields_set:
            raise Invalid(f"is gating, but {why}", "Remove `tier`: it is an observation.", "tier")
