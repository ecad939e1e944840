"""The shape of budget.yaml."""

from decimal import Decimal

from pydantic import Field, NonNegativeInt, field_validator

from orchestrator.config.model_names import ModelName
from orchestrator.documents.fields import Dollars, Model, Text
from orchestrator.documents.tree import is_null


class TurnLimits(Model):
    """`turns`: how many turns the corpus and each of its flows may have."""

    total: int | None = Field(default=None, ge=0)
    slack: int | None = Field(default=None, ge=0)
    per_flow: dict[Text, NonNegativeInt] = Field(default_factory=dict)


class DollarLimits(Model):
    """`usd`: the limits on spend for a run, a change, a day and a week."""

    run: Dollars = Decimal("5.00")
    smoke: Dollars = Decimal("1.00")
    change: Dollars = Decimal("0.50")
    confirm_above: Dollars = Decimal("1.00")
    day: Dollars | None = None
    week: Dollars | None = None
    production_week: Dollars | None = None

    @field_validator("change", mode="before")
    @classmethod
    def _null_is_the_default(cls, given: object) -> object:
        return cls.model_fields["change"].default if is_null(given) else given


class Price(Model):
    """A model's rates, in dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


class Budget(Model):
    """The whole of budget.yaml."""

    turns: TurnLimits = TurnLimits()
    usd: DollarLimits = DollarLimits()
    full_runs_per_week: int | None = Field(default=None, ge=0)
    # A name's rates, or the model that it stands for, as an Azure deployment's name does.
    prices: dict[ModelName, ModelName | Price] = Field(default_factory=dict)

    @field_validator("prices")
    @classmethod
    def _one_step(cls, prices: dict[str, str | Price]) -> dict[str, str | Price]:
        for name, model in prices.items():
            if isinstance(model, str) and isinstance(prices.get(model), str):
                raise ValueError(
                    f"{name} is priced as {model}, which also stands for a model: "
                    "name the model itself, or give rates"
                )
        return prices

    def model_behind(self, name: str) -> str:
        """The provider:model that `name` stands for, which is usually itself."""
        model = self.prices.get(name)
        return model if isinstance(model, str) else name
