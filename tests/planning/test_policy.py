from decimal import Decimal

import pytest

from tests.support.paid import numbered, scenario


@pytest.fixture
def shop(paid):
    paid.flow("cancel", *numbered(3, turns=2, smoke=True))
    paid.flow("orders", *numbered(4, turns=2))
    return paid


@pytest.mark.parametrize("options", [{}, {"yes": True}, {"tier": "gating"}, {"kind": "scripted"}])
def test_no_filter_is_refused_with_the_priced_alternatives(shop, options):
    run = shop.run(**options)
    assert (run.verdict, run.exit_code, run.plan.refusal.rule) == ("refused", 3, "no_filter")
    offered = {a.command: a for a in run.plan.refusal.alternatives}
    assert offered["orchestrator run --all"].estimate_usd == run.plan.estimate_usd > 0
    assert offered["orchestrator run --smoke"].scenarios == 3
    assert not shop.provider.requests
    assert not (shop.root / ".orchestrator").exists()


def test_all_needs_a_yes(shop):
    assert shop.run(all=True).plan.refusal.rule == "confirm"
    assert not shop.provider.requests
    assert shop.run(all=True, yes=True).verdict == "passed"


def test_a_dear_plan_needs_a_yes_whatever_its_filter(shop):
    shop.budget({"confirm_above": 0.001})
    assert shop.plan(flow="orders").refusal is None
    assert shop.run(flow="orders").plan.refusal.rule == "confirm"
    assert shop.run(flow="orders", yes=True).verdict == "passed"


@pytest.mark.parametrize(
    ("usd", "options", "setting"),
    [
        ({"run": 0.001}, {"all": True, "max_usd": 100}, "usd.run"),
        ({"smoke": 0.001}, {"smoke": True}, "usd.smoke"),
        ({"smoke": 0.001}, {"smoke": True, "flow": "orders"}, "usd.smoke"),
        ({}, {"flow": "orders", "max_usd": "$0.001"}, "--max-usd"),
        ({}, {"flow": "orders", "max_usd": 0}, "--max-usd"),
        ({"run": 0.05}, {"flow": "orders", "iterations": 10}, "usd.run"),
    ],
)
def test_no_flag_lifts_a_ceiling(shop, usd, options, setting):
    shop.budget(usd)
    refusal = shop.run(yes=True, **options).plan.refusal
    assert refusal.rule == "ceiling"
    assert setting in refusal.message
    assert not shop.provider.requests


@pytest.mark.parametrize(
    ("options", "cap"),
    [({"smoke": True}, "1"), ({"flow": "orders"}, "5"), ({"all": True, "max_usd": 0.5}, "0.5")],
)
def test_the_cap_is_the_lowest_ceiling_that_applies(shop, options, cap):
    assert shop.plan(**options).cap_usd == Decimal(cap)


def test_no_price_no_run(paid):
    paid.flow("a", scenario("one"))
    paid.configure({"model": "openai:my-model"})
    plan = paid.run(flow="a").plan
    assert (plan.refusal.rule, plan.estimate_usd) == ("unpriced", None)
    assert '"openai:my-model": {input:' in plan.refusal.message
    paid.budget(prices={"openai:my-model": {"input": 0, "output": 0}})
    assert paid.plan(flow="a").estimate_usd == 0
