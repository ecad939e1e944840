from decimal import Decimal

import pytest

from benchmarks.forecast import backtest, forecasts
from orchestrator.money.prices import PriceBook
from orchestrator.planning.estimate import Estimate, price_of, total_of
from orchestrator.planning.measurements import Measurement, Size, Tokens, mean_of


@pytest.mark.slow
def test_the_forecast_holds_on_a_real_agents_trials(shared_data):
    pairs = forecasts(shared_data / "billing" / "trials.jsonl")
    small, large = backtest(pairs, 20), backtest(pairs, 96)
    assert small["median error"] < 0.06
    assert large["median error"] < 0.035
    assert min(small["covered"], large["covered"]) >= 0.95
    assert small["largest high"] <= 1.3


def test_the_margin_narrows_as_a_run_grows_and_widens_as_less_is_known():
    def margin(count, basis):
        return (Estimate.of_one(Decimal(1), basis) * count).high_usd / count

    assert margin(1, "measured") > margin(20, "measured") > margin(96, "measured") > 1
    assert margin(20, "assumed") > margin(20, "counted") > margin(20, "measured")


def test_estimates_add_and_scale():
    real = Estimate.of_one(Decimal(3), "measured", Decimal(3))
    simulated = Estimate.of_one(Decimal(4), "counted")
    both = real + simulated
    assert (both.usd, both.real_usd, both.basis) == (7, 3, "counted")
    assert both.high_usd == Decimal("3.15") + 6 + Decimal("0.65") * 5
    assert both * 3 == total_of([real, simulated] * 3)
    assert both * 3 / 3 == both
    reused = real.costing(Decimal(1)) + simulated
    assert (reused.usd, reused.real_usd) == (5, 1)


def test_only_samples_of_the_same_scenario_and_model_are_averaged():
    def sample(turns, sent, model="openai:gpt-4.1"):
        return Measurement(Size(turns, 0, 0), (Tokens("bot", model, turns, sent, 0),))

    samples = [sample(1, 9000), sample(2, 9000, "openai:o3"), sample(2, 100), sample(2, 300)]
    assert mean_of(samples) == sample(2, 200)


def test_many_short_calls_are_not_priced_as_one_long_one():
    tokens = Tokens("bot", "openai:gpt-5.4", calls=10, input=1_000_000, output=0)
    assert price_of(tokens, PriceBook({})) == Decimal("2.5")
