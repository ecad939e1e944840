"""What a run will cost once a probe has shown which scenarios need any money."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.corpus.scenario import Scenario
from orchestrator.gateway.tab import Need
from orchestrator.money.prices import PriceBook
from orchestrator.planning.counting import said
from orchestrator.planning.estimate import Estimator
from orchestrator.planning.forecast import Estimate
from orchestrator.spend import ZERO, Usage


@dataclass(frozen=True, slots=True)
class Probe:
    """How far one scenario got on recordings alone."""

    need: Need | None = None  # None when it needs no paid call
    reused_usd: Decimal = ZERO  # the worth of the calls before that
    failed: bool = False


def net_of_reuse(
    scenarios: Sequence[Scenario],
    probes: Mapping[str, Probe],
    estimator: Estimator,
    prices: PriceBook,
) -> dict[str, Estimate]:
    """Scenarios that go on with the same words from the same request pay for those turns once."""
    paid_for: set[tuple[str, ...]] = set()
    net = {}
    for scenario in scenarios:
        probe = probes.get(scenario.id)
        if probe is None:
            net[scenario.id] = estimator.estimate(scenario)
            continue
        if probe.need is None:
            net[scenario.id] = Estimate(ZERO, "measured")
            continue
        need = probe.need
        whole = estimator.estimate_knowing(scenario, need)
        first_request = prices.cost(need.model, Usage(input=need.input_tokens))
        rest = whole.usd - probe.reused_usd
        words = said(scenario)[need.turn :] if need.role == "bot" else []
        paths = {(need.request_key, *words[:n]) for n in range(len(words) + 1)}
        own_share = Decimal(len(paths - paid_for)) / len(paths)
        paid_for |= paths
        usd = rest if rest > 0 and not probe.reused_usd else max(rest, first_request)
        net[scenario.id] = whole.costing(round(usd * own_share, 9))
    return net
