"""A bot's own report of its usage, set against what the gateway has metered."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from orchestrator.bots.protocol import BotError
from orchestrator.events import Event, Held, Settled
from orchestrator.money.prices import PriceBook, Unpriced
from orchestrator.spend import ZERO, Call, Usage

_VENDORS = {"claude": "anthropic", "gemini": "google", "gpt": "openai"}
_SAME_DOLLARS = Decimal("0.02")  # a bot's own arithmetic rounds


class MeteredCalls:
    """What the gateway has seen of the bot."""

    def __init__(self) -> None:
        self.any = False
        # Of calls tied to no scenario, as on a shared server: what no report has yet accounted for.
        self._untied_tokens = self._untied_usd = ZERO

    def note(self, event: Event) -> None:
        if isinstance(event, Held):
            self.any |= event.role == "bot"
        elif isinstance(event, Settled) and _is_metered(call := event.call):
            self.any = True
            if call.scenario is None:
                self._untied_tokens += _size(call.usage)
                self._untied_usd += call.usd + call.saved_usd

    def unseen_share(self, report: Call, turn: Sequence[Call]) -> Decimal:
        """How much of a report is not already in the turn's metered calls, from 0 to 1."""
        if calls := list(filter(_is_metered, turn)):
            return Decimal(not _describes(report, calls))
        tokens = _size(report.usage)
        seen = self._untied_tokens / tokens if tokens else self._untied_usd / report.usd
        self._untied_tokens = max(self._untied_tokens - tokens, ZERO)
        self._untied_usd = max(self._untied_usd - report.usd, ZERO)
        return max(1 - seen, ZERO)


def read_report(reported: Mapping[str, Any], bots_model: str | None, prices: PriceBook) -> Call:
    """Raises a fatal BotError if it has tokens that cannot be priced."""
    usage = _usage(reported)
    calls = [_usage(counts) for counts in reported.get("calls", [reported])]
    models = _candidates(reported.get("model"), bots_model)
    usd = Decimal(str(reported.get("usd") or 0))
    if usd or not _size(usage):
        return Call("bot", models[0] if models else "unknown", usd, "reported", usage)
    problems = []
    for model in models:
        try:
            usd = sum((prices.cost(model, call) for call in calls), ZERO)
            return Call("bot", model, usd, "reported", usage)
        except Unpriced as error:
            problems.append(str(error))
    problems.append("The bot reports tokens: set bot.model to price them.")
    raise BotError(problems[0], fatal=True)


def _usage(counts: Mapping[str, Any]) -> Usage:
    for_an_hour = counts.get("cache_write_1h_tokens")
    return Usage(
        counts.get("input_tokens", 0),
        counts.get("output_tokens", 0),
        counts.get("cached_tokens", 0),
        counts.get("cache_write_tokens", 0),
        details={"cache_write_1h_tokens": for_an_hour} if for_an_hour else {},
    )


def _candidates(reported: str | None, bots_model: str | None) -> list[str]:
    if not reported or ":" in reported:
        return list(filter(None, [reported or bots_model]))
    providers = [(bots_model or "openai").partition(":")[0]]
    providers += [vendor for family, vendor in _VENDORS.items() if reported.startswith(family)]
    return [f"{provider}:{reported}" for provider in providers]


def _describes(report: Call, calls: Sequence[Call]) -> bool:
    """Whether it is of one of these calls, or of all of them together."""
    if tokens := _size(report.usage):
        sizes = [_size(call.usage) for call in calls]
        return tokens in (*sizes, sum(sizes))
    worths = [call.usd + call.saved_usd for call in calls]
    return any(abs(report.usd - usd) <= _SAME_DOLLARS * usd for usd in (*worths, sum(worths)))


def _is_metered(call: Call) -> bool:
    return call.role == "bot" and call.basis in ("metered", "estimated")


def _size(usage: Usage) -> int:
    return usage.input + usage.output
