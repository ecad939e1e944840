"""The `providers` and `gateway` sections of orchestrator.yaml."""

from pydantic import Field

from orchestrator.documents.fields import Model, Target, Text


class ProviderSettings(Model):
    base_url: Text | None = None
    api_key_env: Text | None = None
    stand_in: Target | None = None


class GatewaySettings(Model):
    output_limit: int = Field(default=4096, ge=1)
    retries: int = Field(default=3, ge=0)
