"""A plan: what would run, why, and for how much. The fields are the keys of its JSON."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from orchestrator.spend import ZERO

Kind = Literal["scripted", "verdict", "contract", "simulated"]
Tier = Literal["gating", "observation"]
EstimateBasis = Literal["measured", "counted", "assumed"]


@dataclass(frozen=True, slots=True)
class PlannedScenario:
    id: str
    name: str
    flow: str
    kind: Kind
    tier: Tier
    turns: int
    estimate_usd: Decimal | None  # of one attempt; None when a model has no price
    reason: str
    basis: EstimateBasis
    probed_usd: Decimal | None = None


@dataclass(frozen=True, slots=True)
class Alternative:
    command: str
    scenarios: int
    estimate_usd: Decimal | None
    note: str = ""


@dataclass(frozen=True, slots=True)
class Refusal:
    rule: str
    message: str
    alternatives: tuple[Alternative, ...] = ()


@dataclass(frozen=True, slots=True)
class Shard:
    index: int  # from 1
    count: int
    plan_id: str  # the same for every shard of one plan


@dataclass(frozen=True, slots=True)
class Plan:
    scenarios: tuple[PlannedScenario, ...] = ()  # in the order in which they will start
    swept: tuple[str, ...] = ()
    turns: int = 0
    estimate_usd: Decimal | None = ZERO
    high_usd: Decimal | None = ZERO
    probed_usd: Decimal | None = None
    cap_usd: Decimal = ZERO
    cap_is_hard: bool = True
    simulated: bool = False
    refusal: Refusal | None = None
    iterations: int = 1
    full_run: bool = False
    confirm: str | None = None  # why the run needs a yes, if it does
    left_out: int = 0
    left_out_usd: Decimal | None = ZERO
    rests_on: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nothing_to_test: bool = False  # an empty plan that is a success: only ignored files changed
    needs_a_gate: bool = False  # a change that matters: with no gate selected there is no verdict
    shard: Shard | None = None

    @property
    def expected_usd(self) -> Decimal | None:
        """The figure that the policy judges."""
        return self.estimate_usd if self.probed_usd is None else self.probed_usd
