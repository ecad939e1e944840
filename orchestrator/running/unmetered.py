"""Spend that does not pass the gateway: reported by the bot, assumed, or not seen at all."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace
from decimal import Decimal

from orchestrator.bots.describe import BotFacts
from orchestrator.bots.protocol import BotError
from orchestrator.gateway.tab import CallFailed, Fault, Mode, Tab
from orchestrator.money.guard import Guard
from orchestrator.money.prices import PriceBook
from orchestrator.running.reported import MeteredCalls, read_report
from orchestrator.spend import ZERO, Call, dollars
from orchestrator.transcript import Reply

_SILENT_TURNS_ALLOWED = 10
_SILENT_TURNS_OF_ONE_FLOW = 30  # of several, since one flow may well need no model
GOES_ROUND = (
    "It may be paying a provider directly, outside the cap: a base URL set in its code wins over "
    "our variables. Let its SDK read them, or report `usage`, or set bot.usd_per_turn (0 if free)."
)


@dataclass
class UnmeteredWatch:
    model: str | None
    facts: BotFacts
    prices: PriceBook
    guard: Guard
    metered: MeteredCalls
    flows: int  # in the run
    needs_no_model: Container[str]  # scenarios that a metered run has seen answered without one
    _silent_turns: Counter[str] = field(default_factory=Counter)  # by flow
    _unpaid: set[Tab] = field(default_factory=set)
    _dearest_turn: Decimal = ZERO
    _reported: bool = False
    _owes_report: bool = False

    @property
    def saw_nothing(self) -> bool:
        """The bot answered, and no figure for it came from anywhere."""
        if not (self._silent_turns or self._owes_report) or self._reported or self.metered.any:
            return False
        return not any(tab.need for tab in self._unpaid)  # a miss reached the gateway too

    def before_turn(self, tab: Tab) -> None:
        price = self.facts.usd_per_turn
        likely = self._dearest_turn if price is None else price
        if tab.mode is Mode.RECORDED_ONLY:
            if likely:
                raise _failed(tab, Fault("unrecorded", "the bot pays outside the gateway"))
            if not self.metered.any:
                self._unpaid.add(tab)
        if likely and likely > self.guard.room:
            self.guard.stop(
                f"The cap is reached: {dollars(max(self.guard.room, ZERO))} is left, and a turn "
                f"of this bot costs about {dollars(likely)}."
            )
        if likely and self.guard.stopped:
            raise _failed(tab, Fault("cap", self.guard.stopped))
        self._owes_report |= price is None and not self.facts.metered
        if price is not None:
            # Charged first: a turn that then hangs or raises has still been paid for.
            self._charge(tab, Call("bot", self.model or "unknown", price, "assumed"))

    def after_turn(self, tab: Tab, reply: Reply) -> None:
        if self.facts.usd_per_turn is not None:
            return
        turn = [call for call in tab.calls if (call.turn, call.role) == (tab.turn, "bot")]
        if turn and self.facts.metered:
            return  # the gateway's word stands, unless the config says that it pays elsewhere too
        if reply.usage and self._took_report(tab, reply, turn):
            return
        if reply.outcome == "handoff" or tab.scenario in self.needs_no_model:
            return
        silent = self._silent_turns
        silent[tab.scenario.partition("/")[0]] += 1
        most = _SILENT_TURNS_OF_ONE_FLOW if len(silent) == 1 < self.flows else _SILENT_TURNS_ALLOWED
        if self.model and silent.total() >= most and self.saw_nothing:
            problem = (
                f"The bot has answered {silent.total()} turns with no call through the gateway."
            )
            raise BotError(f"{problem} {GOES_ROUND}", fatal=True)

    def _took_report(self, tab: Tab, reply: Reply, turn: list[Call]) -> bool:
        try:
            report = read_report(reply.usage or {}, self.model, self.prices)
        except BotError:
            self._owes_report = True  # so that what it could not price is not called $0
            raise
        if not (report.usd or report.usage.input or report.usage.output):
            return False
        self._reported = True
        if share := self.metered.unseen_share(report, turn):
            self._dearest_turn = max(self._dearest_turn, report.usd * share)
            self._charge(tab, replace(report, usd=round(report.usd * share, 12)))
        return True

    def _charge(self, tab: Tab, call: Call) -> None:
        call = replace(call, scenario=tab.scenario, iteration=tab.iteration, turn=tab.turn)
        tab.calls.append(call)
        self.guard.charge(call)


def _failed(tab: Tab, fault: Fault) -> CallFailed:
    tab.faults.append(fault)
    return CallFailed(fault)
