"""The `history` section of orchestrator.yaml."""

from orchestrator.documents.fields import Model, Text


class HistorySettings(Model):
    remote: Text | None = None
    required: bool = False
    transcripts: bool = True
    recordings: bool = False
