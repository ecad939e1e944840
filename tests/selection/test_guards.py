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


def test_a_cold_clone_trusts_no_proof_from_another_model(shop):
    shop.replace("bot.py", "gpt-4.1", "gpt-4.1-mini")
    shop.commit()
    shutil.rmtree(shop.run_folder().parent.parent)
    shop.replace("system.md", "deliver helmets", "ship helmets")
    assert NO_GUARD in planned(shop)[2]


def test_a_guard_does_not_stand_for_a_rule_that_was_cut_from_its_line(shop):
    shop.replace("system.md", f"- {rule('helmets')}", f"{rule('helmets')} Never promise a date.")
    shop.commit()
    shop.cli("run", "--all", "--yes")
    shop.replace("system.md", "11 days. Never promise a date.", "11 days only.")
    assert '"Never promise a date." (removed)' in planned(shop)[2]


def test_guards_do_not_crowd_out_the_gate_that_an_edits_new_words_break(paid):
    things = THINGS[:4]
    lamps = {**gate("lamps", "sold"), "expect": {"not_contains": "sold out"}}
    others = [blind_gate(thing, "we ship") for thing in things[:3]]
    set_up(paid, things, [*map(gate, things), *others, lamps])
    paid.budget({"change": 0.5})
    paid.cli("coverage", "--prove")
    paid.commit()
    paid.write("system.md", paid.read("system.md").replace("deliver", "ship"))
    paid.replace("system.md", "14 days.", "14 days, but lamps are sold out.")
    assert "lamps sold" in [row.name for row in planned(paid)[0].scenarios if row.required]
    assert paid.cli("run", "--affected", "--base", "HEAD").code == 1
