"""What a scenario can expect of a reply."""

from orchestrator.documents.fields import Model, Text, Texts
from orchestrator.transcript import Outcome


class Expect(Model):
    outcome: Outcome | None = None
    contains: Texts = ()
    criteria: Text | None = None

    @property
    def is_empty(self) -> bool:
        return not self.model_dump(exclude_defaults=True)
