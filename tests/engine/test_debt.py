"""What a run says of the gates that it did not check."""

import pytest

from tests.support.paid import numbered, scenario
from tests.support.provider import Answer


@pytest.fixture
def shop(paid):
    paid.configure(bot={"repeatable": True})
    paid.write(".gitignore", "__pycache__/\n.orchestrator/\n")
    paid.flow("a", *numbered(2))
    paid.flow("b", scenario("one"), scenario("two"), scenario("three"))
    paid.commit()
    return paid


def test_passed_is_kept_for_a_bot_on_which_every_gate_is_checked(shop):
    first = shop.cli("run", "--flow", "a")
    assert (first.code, "Passed" in first.text) == (0, False)
    assert "No gate failed, but only 2 of 5 gates are checked on this bot." in first.text
    assert "The other 3 have no earlier result" in first.text
    assert "Passed: 3 of 3 gates." in shop.cli("run", "--flow", "b", "--yes").text


def test_each_unchecked_gate_has_its_age_in_every_report(shop):
    before = shop.run(all=True, yes=True)
    checked_at = shop.git("rev-parse", "HEAD")[:7]
    for words in ("Be terse.", "Be kind."):
        shop.write("system.md", words)
        shop.commit()
    done = shop.cli("run", "--flow", "a", "--json", "--markdown", "run.md")
    debt = done.json["debt"]
    assert [
        (gate["id"], gate["run_id"], gate["commit"], gate["commits_ago"])
        for gate in debt["unchecked"]
    ] == [(f"b/{name}", before.run_id, checked_at, 2) for name in ("one", "two", "three")]
    assert debt["cover_usd"] is None  # they were not replayed, so their recordings may still fit
    shop.cli("budget", "check", "--base", "HEAD~1", "--markdown", "comment.md")
    shop.cli("report", "--html", "run.html")
    for text in (shop.cli("show").text, *map(shop.read, ("run.md", "comment.md", "run.html"))):
        assert "only 2 of 5 gates are checked on this bot" in text
        assert "The other 3 last ran 2 commits ago" in text


def test_an_edited_gate_is_unchecked_and_an_earlier_red_is_not_forgotten(shop):
    shop.flow("b", scenario("one", expect={"contains": "never"}), scenario("two"))
    assert shop.run(all=True, yes=True).exit_code == 1
    shop.flow("b", scenario("one", expect={"contains": "never"}), scenario("two", "other words"))
    done = shop.cli("run", "--flow", "a", "--yes")
    assert done.code == 0
    assert (
        "No gate failed in this run, but only 3 of 4 gates are checked on this bot, "
        "and b/one failed on this bot in an earlier run."
    ) in done.text


def test_what_is_left_is_priced_by_what_the_run_cost(shop):
    shop.flow("a", *numbered(4))
    guessed = shop.plan(flow="a").estimate_usd / 4
    shop.provider.answer = lambda request: Answer(output=1000)
    done = shop.cli("run", "--scenario", shop.plan(flow="a").scenarios[0].id, "--json")
    left = done.json["debt"]
    assert left["unchecked"][0]["estimate_usd"] > 5 * guessed
    planned = shop.plan(flow=["a", "b"]).estimate_usd
    assert left["cover_usd"] == pytest.approx(float(planned), rel=0.01)


def test_an_outage_on_an_unchanged_bot_takes_away_no_result(shop):
    shop.run(all=True, yes=True)
    shop.provider.answer = lambda request: Answer(status=400)
    run = shop.run(flow="a", fresh=True)
    assert (run.exit_code, run.debt.unchecked) == (4, ())
