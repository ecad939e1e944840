"""The `bot` section of orchestrator.yaml."""

from pydantic import Field

from orchestrator.documents.fields import Model, ModelName, Target, Text, Texts


class ChatSettings(Model):
    system: Text


class EstimateHints(Model):
    """What a first estimate counts for a bot whose requests have not been seen yet."""

    prompt: Texts = ()
    tools: Text | None = None
    reply_tokens: int = Field(default=120, ge=0)
    calls_per_turn: float | None = Field(default=None, ge=0)


class BotSettings(Model):
    python: Target | None = None
    chat: ChatSettings | None = None
    model: ModelName | None = None
    repeatable: bool = False
    estimate: EstimateHints = EstimateHints()
    interpreter: Text | None = None
    cwd: Text | None = None
    env: dict[Text, Text] = Field(default_factory=dict)
