from itertools import cycle

import pytest

from tests.support.ruled import THINGS, Model, blind_gate, gate, rule, set_up

FEW = THINGS[:3]


def long(gate):
    return {**gate, "message": None, "messages": ["one hello", "another hello", gate["message"]]}


def proved(paid, gates, model=None):
    set_up(paid, FEW, [{k: v for k, v in each.items() if v} for each in gates], model)
    assert paid.cli("coverage", "--prove").code == 0
    return paid


def named(done, rule):
    return {each["scenario"]: each for each in done.json["findings"] if each["rule"] == rule}


def test_it_names_gates_that_add_nothing_and_cutting_them_all_loses_no_guard(paid):
    gates = [gate("helmets"), gate("helmets", "again"), gate("saddles"), blind_gate("pedals")]
    proved(paid, gates)
    sent, before = len(paid.provider.requests), paid.cli("coverage", "--json").json["rules"]
    spare = named(paid.cli("lint", "--json"), "guards-nothing")
    [guard] = before[0]["guards"]
    [twin] = {"shop/helmets time", "shop/helmets again"} - {guard}
    assert set(spare) == {twin, "shop/pedals manners"}
    assert guard in spare[twin]["message"]
    assert spare[twin]["estimate_usd"] > 0
    assert "another does not: 2 scenarios, at ~$" in paid.cli("lint").text
    assert len(paid.provider.requests) == sent
    paid.flow("shop", *(each for each in gates if f"shop/{each['name']}" not in spare))
    after = paid.cli("coverage", "--json").json["rules"]
    assert [each["guards"] for each in after] == [each["guards"] for each in before]


def test_a_cheaper_gate_is_tried_before_anything_is_named(paid):
    dear = long(gate("helmets"))
    proved(paid, [dear, gate("saddles"), gate("pedals")])
    dear.pop("message")
    paid.flow("shop", dear, gate("saddles"), gate("pedals"), gate("helmets", "quick"))
    paid.cli("run", "--all", "--yes")
    free = paid.cli("lint", "--json")
    assert not named(free, "guards-nothing")
    assert "`lint --prove`" in free.json["notes"][-1]
    bill = paid.provider.bill
    assert paid.cli("lint", "--prove", "--max-usd", "0.000001").code == 3
    done = paid.cli("lint", "--prove", "--json")
    assert list(named(done, "guards-nothing")) == ["shop/helmets time"]
    assert done.json["spent_usd"] == pytest.approx(float(paid.provider.bill - bill))


def test_a_gate_with_work_outside_the_prompt_is_left_alone(paid):
    coded = {**blind_gate("pedals"), "mechanism": "the greeting"}
    handoff = {"name": "person", "message": "a person", "expect": {"outcome": "handoff"}}
    proved(paid, [gate("helmets"), coded, handoff])
    assert not named(paid.cli("lint", "--json"), "guards-nothing")


def test_it_suggests_the_smoke_set_that_guards_the_most_under_the_ceiling(paid):
    proved(paid, [long(gate("helmets")), gate("saddles"), gate("pedals")])
    plan = paid.cli("plan", "--all", "--fresh", "--json").json
    cheap = sum(sorted(row["estimate_usd"] for row in plan["scenarios"])[:2])
    paid.budget({"smoke": round(cheap * 1.3, 6)})
    smoke = paid.cli("lint", "--json").json["smoke"]
    assert sorted(smoke["scenarios"]) == ["shop/pedals time", "shop/saddles time"]
    assert (smoke["rules"], smoke["rules_today"]) == (2, 0)
    assert "would guard 2 rules" in paid.cli("lint").text
    paid.flow("shop", gate("saddles", smoke=True), gate("pedals", smoke=True))
    assert paid.cli("lint", "--json").json["smoke"] is None


def test_fix_makes_flaky_gates_observations_and_names_the_rules_left_bare(paid):
    accepted = gate("pedals", lint_ignore=["flaky-gate"])
    proved(paid, [gate("helmets"), gate("saddles"), accepted])
    steady, moods = Model(), {thing: cycle([False, True]) for thing in ("helmets", "pedals")}
    paid.provider.answer = lambda r: (
        steady(r) if next(moods.get(r.said[6:-1], iter([True]))) else "Hmm."
    )
    for _ in range(4):
        paid.cli("run", "--all", "--yes", "--fresh")
    [finding] = named(paid.cli("lint", "--json"), "flaky-gate").values()
    assert finding["scenario"] == "shop/helmets time"
    assert rule("helmets") in finding["fix"]
    done = paid.cli("lint", "--fix", "--json")
    assert done.json["fixed"] == [{"scenario": "shop/helmets time", "unguarded": [rule("helmets")]}]
    assert not named(done, "flaky-gate")
    assert paid.read("scenarios/shop.yaml").count("Flaky. It passed 3 of 5 attempts") == 1
    assert paid.cli("lint", "--fix", "--json").json["fixed"] == []


@pytest.mark.parametrize(
    ("one", "other", "is_named"),
    [
        (("Where is order A-1001?", "$30"), ("Where is order B-2002?", "$45.50"), True),
        (("Mail me at a@b.example", "sent"), ("Mail me at c.d@e.example", "sent"), True),
        (("Hi, I am Anna", "Hello Anna"), ("Hi, I am Björn", "Hello Björn"), True),
        (("I got it 29 days ago", "refund"), ("I got it 31 days ago", "too late"), False),
        (("Do you ship to Spain?", "5 days"), ("Do you ship to Peru?", "9 days"), False),
    ],
)
def test_scripts_that_differ_only_in_a_value(paid, one, other, is_named):
    pair = [{"name": say, "message": say, "expect": {"contains": x}} for say, x in (one, other)]
    paid.flow("shop", *pair)
    assert bool(named(paid.cli("lint", "--json"), "same-script")) == is_named
