"""What an attempt has found so far."""

from dataclasses import dataclass, field

from orchestrator.gateway.tab import Fault
from orchestrator.transcript import Finding


@dataclass(slots=True)
class Observed:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Of a judge's or a customer's calls. Those on the tab are the bot's.
    faults: list[Fault] = field(default_factory=list)

    @property
    def went_wrong(self) -> bool:
        return any(finding.status in ("failed", "errored") for finding in self.findings)
