"""The budget's rules at their edges, on plans made by hand."""

from decimal import Decimal

import pytest

from orchestrator.config.budget import Budget
from orchestrator.core.plan import Plan, Refusal, Shard
from orchestrator.planning import policy
from orchestrator.planning.measurements import AllowanceUsed


def decimals(amounts):
    return {k: Decimal(v) if isinstance(v, str) else v for k, v in amounts.items()}


def budget_of(full_runs_per_week=None, **usd):
    return Budget.model_validate({"usd": decimals(usd), "full_runs_per_week": full_runs_per_week})


def judged(usd, limits=(), used=(), options=(), **plan):
    budget = budget_of(**dict(limits))
    plan = Plan(**decimals({"estimate_usd": usd, "real_usd": usd, **plan}))
    taken = AllowanceUsed(**decimals(dict(used)))
    return policy.apply(plan, budget, taken, policy.ceiling(budget), **decimals(dict(options)))


@pytest.mark.parametrize(
    ("usd", "limits", "used", "plan", "rule"),
    [
        ("5", {}, {}, {}, None),
        ("5.01", {}, {}, {}, "ceiling"),
        ("0", {"run": "0.5", "smoke": "0.1"}, {}, {}, None),
        ("9", {}, {}, {"refusal": Refusal("unpriced", "No price.")}, "unpriced"),
        ("1", {"week": "3"}, {"week_usd": "2"}, {}, None),
        ("0.5", {"week": "3"}, {"week_usd": "2.51"}, {}, "week"),
        ("1", {"week": "9", "day": "3"}, {"week_usd": "2.5", "day_usd": "2.5"}, {}, "day"),
        ("1", {"week": "9", "day": "3"}, {"week_usd": "8.5"}, {}, "week"),
        ("2", {"week": "3"}, {"week_usd": "2", "siblings_usd": "1"}, {}, None),
        ("1", {"week": "3"}, {"week_usd": "4", "siblings_usd": "1"}, {}, None),
        ("1", {"week": "0"}, {}, {"real_usd": "0"}, None),
        ("1", {}, {"full_runs": 9}, {"full_run": True}, None),
        ("1", {"full_runs_per_week": 2}, {"full_runs": 1}, {"full_run": True}, None),
        ("1", {"full_runs_per_week": 2}, {"full_runs": 2}, {}, None),
        ("0", {"full_runs_per_week": 2}, {"full_runs": 2}, {"full_run": True}, None),
        ("1", {"full_runs_per_week": 0}, {}, {"full_run": True}, "full_runs_per_week"),
        ("0", {}, {}, {"scenarios": (None,) * 2, "iterations": 50_000}, None),
        ("0", {}, {}, {"scenarios": (None,), "iterations": 100_001}, "iterations"),
        ("0", {}, {}, {"scenarios": (None,) * 2, "iterations": 50_001}, "iterations"),
        ("0", {}, {}, {"scenarios": (None,) * 100_001}, None),
    ],
)
def test_which_rule_refuses(usd, limits, used, plan, rule):
    refusal = judged(usd, limits, used, **plan).refusal
    assert (refusal and refusal.rule) == rule
    assert (rule in policy.LIMIT_RULES) == (rule not in (None, "unpriced", "iterations"))


@pytest.mark.parametrize(("window", "period"), [("day", "24 hours"), ("week", "7 days")])
def test_a_refusal_gives_the_window_and_what_is_left(window, period):
    message = judged("1", {window: "3"}, {f"{window}_usd": "2.25"}).refusal.message
    assert f"$0.75 is left of the {window}'s $3.00" in message
    assert f"taken $2.25 in the last {period}" in message


@pytest.mark.parametrize("limits", [{"run": "1"}, {"day": "1"}])
def test_a_refusal_ends_with_the_advice_of_the_command(limits):
    budget, plan = budget_of(**limits), Plan(estimate_usd=Decimal(2), real_usd=Decimal(2))
    plan = policy.apply(plan, budget, AllowanceUsed(), policy.ceiling(budget), advice="Ask less.")
    assert plan.refusal.message.endswith("Ask less.")


def test_the_smoke_ceiling_holds_only_the_smoke_set():
    assert judged("3", options={"smoke_usd": "1"}).refusal is None
    assert "usd.smoke" in judged("3", options={"smoke_usd": "1.01"}).refusal.message


@pytest.mark.parametrize(
    ("max_usd", "smoke", "usd"), [(None, False, 5), (None, True, 1), (9, False, 5), (0, True, 0)]
)
def test_the_lowest_ceiling_applies(max_usd, smoke, usd):
    assert policy.ceiling(budget_of(), max_usd, smoke=smoke).usd == usd


def test_what_needs_a_yes():
    assert judged("1").confirm is None
    assert judged(None, real_usd="0").confirm is None
    assert "usd.confirm_above" in judged("1.01").confirm
    assert "--all" in judged("0", options={"everything": True}).confirm
    assert judged("6").confirm is None  # it is refused
    assert policy.unconfirmed("It is dear").rule == "confirm"


@pytest.mark.parametrize(
    ("whole_cap", "shard_cap", "expected", "usd"),
    [
        ("2", None, "0.1", None),
        ("8", None, "0.1", "2"),
        ("8", "2", "0.1", "0.5"),
        ("8", "2", None, "0.5"),
        ("8", "2", "0.7", "0.7"),
        ("8", "4", "3", "2"),
    ],
)
def test_what_a_run_or_a_shard_may_spend_unasked(whole_cap, shard_cap, expected, usd):
    amounts = decimals({"cap_usd": shard_cap or "1", "estimate_usd": expected})
    plan = Plan(shard=shard_cap and Shard(1, 4, "plan"), **amounts)
    cap = policy.Limit(Decimal(whole_cap), "usd.run")
    limit = policy.unasked_limit(budget_of(confirm_above="2"), plan, cap)
    assert (limit and limit.usd) == (usd and Decimal(usd))


@pytest.mark.parametrize(
    ("paid", "corpus", "is_full"), [(90, 100, True), (89, 100, False), (1, 1, True), (0, 0, False)]
)
def test_a_full_run_pays_for_nine_turns_in_ten(paid, corpus, is_full):
    assert policy.is_full_run(paid, corpus) is is_full
