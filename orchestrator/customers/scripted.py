"""A customer who says what the file says, whatever the bot answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.corpus.scenario import Script, Step
from orchestrator.transcript import Turn


@dataclass(frozen=True, slots=True)
class ScriptedCustomer:
    script: Script

    async def speak(self, turns: Sequence[Turn]) -> Step | None:
        return self.script.steps[len(turns)] if len(turns) < self.script.turns else None
