"""Everything that an attempt works with."""

from dataclasses import dataclass

from orchestrator.bots.protocol import Bot
from orchestrator.checks.names import Names
from orchestrator.config.project import Project
from orchestrator.gateway.gateway import Gateway
from orchestrator.money.guard import Guard
from orchestrator.running.unmetered import UnmeteredWatch
from orchestrator.workers.functions import Functions


@dataclass(frozen=True, slots=True)
class Rig:
    project: Project
    guard: Guard
    gateway: Gateway
    functions: Functions
    bot: Bot | None  # None when nothing in the plan talks to it
    watch: UnmeteredWatch
    names: Names

    @property
    def stop_reason(self) -> str | None:
        """Why no further paid work can start."""
        return self.gateway.fatal or self.guard.stopped
