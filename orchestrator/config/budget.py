"""The shape of budget.yaml."""

from decimal import Decimal

from pydantic import Field, NonNegativeInt

from orchestrator.documents.fields import Dollars, Model, ModelName, Text


class TurnLimits(Model):
    total: int | None = Field(default=None, ge=0)
    slack: int | None = Field(default=None, ge=0)
    per_flow: dict[Text, NonNegativeInt] = Field(default_factory=dict)


class DollarLimits(Model):
    run: Dollars = Decimal("5.00")
    smoke: Dollars = Decimal("1.00")
    confirm_above: Dollars = Decimal("1.00")
    day: Dollars | None = None
    week: Dollars | None = None
    production_week: Dollars | None = None


class Price(Model):
    """Dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


class Budget(Model):
    turns: TurnLimits = TurnLimits()
    usd: DollarLimits = DollarLimits()
    full_runs_per_week: int | None = Field(default=None, ge=0)
    prices: dict[ModelName, Price] = Field(default_factory=dict)
