"""What every kind of scenario has in a file."""

from abc import abstractmethod

from orchestrator.checks.expect import Given, ScenarioPart
from orchestrator.corpus.scenario import Script
from orchestrator.documents.fields import Many, Text
from orchestrator.plans import Tier


class Entry(ScenarioPart):
    name: str = ""
    flow: Given | None = None
    mechanism: Text | None = None
    tier: Tier = "gating"
    smoke: bool = False
    tags: Many[Given] = ()

    @abstractmethod
    def body(self) -> Script: ...

    def warnings(self) -> list[str]:
        """What loads, but probably not as its author meant."""
        return []
