"""All that the rules may look at."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from orchestrator.config.project import Project
from orchestrator.corpus.scenario import Scenario, Script
from orchestrator.lint.products import Products
from orchestrator.lint.sources import Sources
from orchestrator.transcript import Turn


@dataclass(frozen=True, slots=True)
class Facts:
    project: Project
    scenarios: Sequence[Scenario]
    sources: Sources
    products: Products
    files: Collection[str]  # relative to the project
    today: date
    # By scenario id:
    usd: Mapping[str, Decimal | None]
    green: Mapping[str, Sequence[Turn]] = field(default_factory=dict)  # its last green conversation
    samples: Mapping[str, Sequence[Sequence[bool]]] = field(default_factory=dict)  # by bot version

    def scripts(self) -> Iterator[tuple[Scenario, Script]]:
        return ((s, s.body) for s in self.scenarios if isinstance(s.body, Script))
