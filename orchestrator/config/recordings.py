"""The `recordings` section of orchestrator.yaml."""

from pydantic import Field

from orchestrator.documents.fields import Model


class RecordingSettings(Model):
    enabled: bool = True
    max_age_days: float = Field(default=7, gt=0)
