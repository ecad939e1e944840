"""Everything that an attempt works with."""

from dataclasses import dataclass

from orchestrator.bots.protocol import Bot
from orchestrator.checks.names import Names
from orchestrator.config.project import Project
from orchestrator.corpus.cast import Cast
from orchestrator.gateway.gateway import Gateway
from orchestrator.money.guard import Guard
from orchestrator.running.frozen import FrozenCatalog
from orchestrator.running.modelless import Modelless
from orchestrator.running.unmetered import UnmeteredWatch


@dataclass(frozen=True, slots=True)
class Rig:
    project: Project
    guard: Guard
    gateway: Gateway
    functions: Modelless
    bot: Bot | None  # None when nothing in the plan talks to it
    watch: UnmeteredWatch
    catalog: FrozenCatalog
    bot_instructions: str | None = None  # the chat bot's system prompt

    @property
    def names(self) -> Names:
        return self.catalog.names

    @property
    def cast(self) -> Cast:
        return Cast(self.project)

    @property
    def stop_reason(self) -> str | None:
        """Why no further paid work can start."""
        return self.gateway.fatal or self.guard.stopped
