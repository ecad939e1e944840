import json
import shutil
from decimal import Decimal

import pytest

from tests.support.provider import Answer

CUSTOMER = {"persona": "Wants a discount", "goal": "Pay less", "max_turns": 4}
HAGGLES = {"name": "haggles", "customer": CUSTOMER, "rubric": ["Keeps a friendly tone"]}


def ruled(*verdicts):
    lines = [{"line": n, "verdict": each, "reason": "So."} for n, each in enumerate(verdicts, 1)]
    return json.dumps({"lines": lines})


def test_it_reacts_to_the_bot_until_done_and_each_line_is_scored(shop):
    shop.says(
        customer=["Any discount?", "Why not?", "[DONE]"],
        bot=["None today.", "Prices are fixed."],
        judge=[ruled("YES", "NO")],
    )
    run = shop.run({**HAGGLES, "rubric": ["Keeps a friendly tone", "Offers an alternative"]})
    [result] = run.results
    assert (result.tier, result.status, run.exit_code) == ("observation", "failed", 0)
    assert result.failures == ('rubric not met: "Offers an alternative": So.',)
    assert result.scores == {"rubric": 0.5}
    assert shop.asked("customer")[1]["messages"][-1]["content"] == "None today."
    assert shop.asked("bot")[1]["messages"][-1]["content"] == "Why not?"
    # Each sees only what is its own.
    assert "Wants a discount" not in json.dumps(shop.asked("judge"))
    assert "friendly tone" not in json.dumps(shop.asked("customer"))


def test_bot_simulator_and_judge_each_cost_a_cent(shop):
    shop.folder.write(
        "budget.yaml",
        {"prices": {f"openai:{m}": {"input": 0, "output": 100} for m in shop.answers}},
    )
    shop.configure(gateway={"output_limit": 101})
    once = {**HAGGLES, "customer": {**CUSTOMER, "max_turns": 1}}
    for _ in range(2):
        shop.says(
            customer=[Answer("Hi", output=100)],
            bot=[Answer("Hello", output=100)],
            judge=[Answer(ruled("YES"), output=100)],
        )
    run = shop.run(once)
    assert (run.results[0].status, run.spent_usd) == ("passed", Decimal("0.03"))
    assert run.spent_by_role == dict.fromkeys(("bot", "judge", "customer"), Decimal("0.01"))
    assert shop.plan().estimate_usd == Decimal("0.03")

    shutil.rmtree(shop.folder.root / ".orchestrator")  # or the plan would know, and refuse
    capped = shop.run({**once, "name": "unmeasured"}, fresh=True, max_usd="0.025")
    assert (capped.results[0].status, capped.spent_usd) == ("not_run", Decimal("0.02"))
    assert len(shop.asked("judge")) == 1


def test_it_stops_at_max_turns(shop):
    shop.says(judge=[ruled("YES")])
    assert shop.result(HAGGLES).status == "passed"
    assert (len(shop.asked("customer")), len(shop.asked("bot"))) == (4, 4)


@pytest.mark.parametrize(
    ("said", "failure"),
    [
        (["a", "b", " "], "the simulated customer's message 3 was empty"),
        (["a", Answer("I", cut=True)], "the simulated customer's message 2 was cut off"),
        (["a", Answer(status=503)], "the simulated customer's model call failed"),
        (["[DONE]"], "the simulated customer left before saying anything"),
    ],
)
def test_its_own_faults_are_not_the_bots(shop, said, failure):
    shop.says(customer=said)
    result = shop.result({**HAGGLES, "expect": {"contains": "never said"}})
    assert result.status == "errored"
    assert [text[: len(failure)] for text in result.failures] == [failure]
    assert (len(shop.asked("bot")), shop.asked("judge")) == (len(said) - 1, [])


def test_checks_apply_to_its_last_reply(shop):
    shop.says(customer=["a", "Thanks! [DONE]"], bot=["Bye", "Hello"])
    result = shop.result({"customer": CUSTOMER, "expect": {"contains": "Bye"}})
    assert result.status == "failed"
    assert shop.asked("bot")[1]["messages"][-1]["content"] == "Thanks!"


def test_one_that_cannot_be_played_costs_nothing(shop):
    shop.configure(models={"judge": "openai:gpt-4.1-mini"})
    run = shop.run(HAGGLES)
    assert run.results[0].notes == ("needs a real customer model: models.customer is not set",)
    assert (run.results[0].status, run.plan.estimate_usd) == ("not_run", 0)
    assert shop.provider.requests == []


def test_it_cannot_be_declared_a_gate(shop):
    with pytest.raises(ValueError, match=r"shop.yaml:\d+: `tier` is gating, but a simulated"):
        shop.run({**HAGGLES, "tier": "gating"})
