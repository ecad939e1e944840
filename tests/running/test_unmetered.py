from decimal import Decimal

from tests.support.paid import numbered, scenario, statuses


def test_a_run_that_sees_no_call_says_unmetered_not_zero(paid):
    paid.write("bot.py", "def reply(message):\n    return message\n")
    paid.flow("a", *numbered(2))
    done = paid.cli("run", "--flow", "a", "--json")
    assert (done.code, done.json["spent_usd"]) == (0, None)
    assert "Spend is unmetered" in done.text
    assert "Spent $0.00" not in done.text
    assert paid.plan(flow="a").estimate_usd > 0


def test_a_handoff_with_no_call_really_is_free(paid):
    paid.flow("a", scenario("one", "a person", expect={"outcome": "handoff"}))
    assert paid.run(flow="a").spent_usd == 0


def test_a_bot_that_goes_round_the_gateway_is_stopped_early(paid):
    paid.write("bot.py", "def reply(message):\n    return message\n")
    paid.flow("a", *numbered(40))
    run = paid.run(flow="a", parallel=1)
    assert list(statuses(run).values()).count("not_run") == 30
    assert run.exit_code == 4
    assert "no call through the gateway" in run.stopped


def test_reported_usage_is_priced_and_labelled(paid):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    paid.write("bot.py", f"def reply(message):\n    return {{'text': message, 'usage': {usage}}}\n")
    paid.flow("a", *numbered(2))
    run = paid.run(flow="a")
    assert run.spent_by_basis == {"reported": Decimal("0.0056")}
    assert paid.plan(flow="a").estimate_usd == run.spent_usd


def test_a_price_per_turn_is_assumed_and_the_cap_is_not_hard(paid):
    paid.write("bot.py", "def reply(message):\n    return message\n")
    paid.configure({"usd_per_turn": 0.1})
    paid.flow("a", *numbered(2, turns=2))
    run = paid.run(flow="a")
    assert not run.plan.cap_is_hard
    assert run.plan.estimate_usd == run.spent_usd == Decimal("0.4")
    assert run.spent_by_basis == {"assumed": Decimal("0.4")}
