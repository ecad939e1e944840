import shutil

import pytest

from tests.support.ruled import THINGS, blind_gate, gate, rule, set_up

NO_GUARD = "No guard is known"


@pytest.fixture
def shop(paid):
    """The guard of helmets is the last of its gates, and the one that ranking likes least."""
    others = [blind_gate(thing) for thing in THINGS[1:10]]
    near = blind_gate("helmets", "we deliver helmets within days")
    set_up(paid, THINGS[:3], [*others, near, gate("helmets")])
    paid.budget({"change": 0.5})
    assert paid.cli("coverage", "--prove").code == 0
    paid.commit()
    return paid


def planned(shop):
    plan = shop.plan(affected=True, base="HEAD")
    return plan, [row.name for row in plan.scenarios], " ".join(plan.change.caveats)


@pytest.mark.parametrize("setting", ["replayed", "cold clone", "not repeatable"])
def test_a_reworded_rules_guard_comes_first_with_only_a_couple_more(shop, setting):
    if setting == "cold clone":
        shutil.rmtree(shop.run_folder().parent.parent)
    if setting == "not repeatable":
        shop.configure()
        shop.commit()
    shop.replace("system.md", rule("helmets"), "We deliver helmets within a fortnight.")
    plan, names, caveats = planned(shop)
    assert (names[0], len(names)) == ("helmets time", 3)
    assert plan.scenarios[0].required
    assert "it guards that rule" in plan.scenarios[0].reason
    assert NO_GUARD not in caveats
    assert shop.cli("run", "--affected", "--base", "HEAD").code == 1


def test_a_rule_keeps_its_guard_through_a_second_edit_and_a_removal(shop):
    shop.replace("system.md", "deliver helmets", "ship helmets")
    assert shop.cli("run", "--affected", "--base", "HEAD").code == 0
    assert shop.cli("run", "--affected", "--base", "HEAD", "--json").json["spent_usd"] == 0
    shop.replace("system.md", "ship helmets", "send helmets")
    _, names, caveats = planned(shop)
    assert (names[0], NO_GUARD in caveats) == ("helmets time", False)
    shop.git("restore", "system.md")
    shop.replace("system.md", f"- {rule('helmets')}\n", "")
    assert planned(shop)[1][0] == "helmets time"


@pytest.mark.parametrize("repeatable", [True, False])
def test_an_edited_or_new_rule_with_no_guard_is_named_in_the_verdict_and_comment(shop, repeatable):
    shop.configure({"repeatable": repeatable})
    shop.commit()
    shop.replace("system.md", "within 12 days.", "within 15 days.\n- Never promise a date.")
    done = shop.cli("run", "--affected", "--base", "HEAD", "--markdown", "comment.md")
    assert done.code == 0
    for said in (done.text, shop.read("comment.md")):
        assert 'system.md:3 "We deliver saddles within 15 days."' in said
        assert 'system.md:4 "Never promise a date."' in said
        assert "orchestrator coverage --prove" in said
    assert NO_GUARD in shop.cli("run", "--affected", "--base", "HEAD").text


def test_an_edit_of_code_names_no_rule(shop):
    shop.replace("bot.py", "Passing you on.", "I am passing you on.")
    assert NO_GUARD not in planned(shop)[2]
