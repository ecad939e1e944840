"""Spend that does not pass the gateway: reported by the bot, assumed, or not seen at all."""

from collections.abc import Callable, Container, Mapping
from decimal import Decimal
from typing import Any

from orchestrator.bots.describe import BotFacts
from orchestrator.bots.protocol import BotError
from orchestrator.gateway.tab import CallFailed, Fault, Mode, Tab
from orchestrator.money.guard import Guard
from orchestrator.money.prices import PriceBook, Unpriced
from orchestrator.spend import ZERO, Call, SpendBasis, Usage, dollars
from orchestrator.transcript import Reply

_SILENT_TURNS_ALLOWED = 10
GOES_ROUND = (
    "It may be paying a provider directly, outside the cap: a base URL set in its code wins over "
    "our variables. Let its SDK read them, or report `usage`, or set bot.usd_per_turn (0 if free)."
)


class UnmeteredWatch:
    def __init__(
        self,
        model: str | None,
        facts: BotFacts,
        prices: PriceBook,
        guard: Guard,
        gateway_saw_bot: Callable[[], bool],
        needs_no_model: Container[str] = (),
    ) -> None:
        """`needs_no_model` has the scenarios that a metered run has seen answered without one."""
        self._model = model
        self._facts = facts
        self._prices = prices
        self._guard = guard
        self._gateway_saw_bot = gateway_saw_bot
        self._needs_no_model = needs_no_model
        self._silent_turns = 0
        self._dearest_turn = ZERO
        self._reported = False

    @property
    def saw_nothing(self) -> bool:
        """The bot answered, and no figure for it came from anywhere."""
        return self._silent_turns > 0 and not (self._reported or self._gateway_saw_bot())

    def before_turn(self, tab: Tab) -> None:
        price = self._facts.usd_per_turn
        likely = self._dearest_turn if price is None else price
        if likely and tab.mode is Mode.RECORDED_ONLY:
            raise _failed(tab, Fault("unrecorded", "the bot pays outside the gateway"))
        if likely and likely > self._guard.room:
            reason = (
                f"The cap is reached: {dollars(max(self._guard.room, ZERO))} is left, and a turn "
                f"of this bot costs about {dollars(likely)}."
            )
            self._guard.stop(reason)
            raise _failed(tab, Fault("cap", reason))
        if likely and self._guard.stopped:
            raise _failed(tab, Fault("cap", self._guard.stopped))
        if price is not None:
            # Charged first: a turn that then hangs or raises has still been paid for.
            self._charge(tab, price, "assumed", self._model, Usage())

    def after_turn(self, tab: Tab, reply: Reply) -> None:
        if self._facts.usd_per_turn is not None or self._gateway_saw_bot():
            return
        if reply.usage:
            self._charge_reported(tab, reply.usage)
        elif reply.outcome != "handoff" and tab.scenario not in self._needs_no_model:
            self._silent_turns += 1
            if self._model and self.saw_nothing and self._silent_turns >= _SILENT_TURNS_ALLOWED:
                raise BotError(
                    f"The bot has answered {self._silent_turns} turns with no call through the "
                    f"gateway. {GOES_ROUND}",
                    fatal=True,
                )

    def _charge_reported(self, tab: Tab, reported: Mapping[str, Any]) -> None:
        usage = Usage(
            reported.get("input_tokens", 0),
            reported.get("output_tokens", 0),
            reported.get("cached_tokens", 0),
            reported.get("cache_write_tokens", 0),
        )
        model = self._model_of(reported.get("model"))
        usd = Decimal(str(reported.get("usd") or 0))
        if not usd and (usage.input or usage.output):
            try:
                if model is None:
                    raise BotError(
                        "The bot reports tokens: set bot.model to price them.", fatal=True
                    )
                usd = self._prices.cost(model, usage)
            except Unpriced as error:
                self._silent_turns += 1
                raise BotError(str(error), fatal=True) from None
        self._reported = True
        self._dearest_turn = max(self._dearest_turn, usd)
        self._charge(tab, usd, "reported", model, usage)

    def _model_of(self, reported: str | None) -> str | None:
        if reported and ":" not in reported:
            return f"{(self._model or 'openai').partition(':')[0]}:{reported}"
        return reported or self._model

    def _charge(
        self, tab: Tab, usd: Decimal, basis: SpendBasis, model: str | None, usage: Usage
    ) -> None:
        call = Call(
            "bot",
            model or "unknown",
            usd,
            basis,
            usage,
            scenario=tab.scenario,
            iteration=tab.iteration,
            turn=tab.turn,
        )
        tab.calls.append(call)
        self._guard.charge(call)


def _failed(tab: Tab, fault: Fault) -> CallFailed:
    tab.faults.append(fault)
    return CallFailed(fault)
