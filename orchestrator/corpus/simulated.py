"""A simulated customer as it is written in a file."""

from typing import Self

from pydantic import Field, model_validator

from orchestrator.checks.expect import Given, ScenarioPart
from orchestrator.corpus.scenario import Simulation
from orchestrator.corpus.scripted import DialogueEntry


class WrittenCustomer(ScenarioPart):
    persona: Given = "An ordinary customer"
    goal: Given
    max_turns: int = Field(default=6, ge=1, le=100)


class SimulatedEntry(DialogueEntry):
    customer: WrittenCustomer

    @model_validator(mode="after")
    def _only_watches(self) -> Self:
        self.refuse_gating("a simulated customer never gates, as it differs from run to run")
        return self

    def body(self) -> Simulation:
        customer = self.customer
        return Simulation(
            customer.persona,
            customer.goal,
            customer.max_turns,
            *self.surroundings(),
            self.rubric,
            self.check_catalog,
        )
