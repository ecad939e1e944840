from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.planning.shards import share_of, split
from tests.support.paid import numbered, scenario


@given(st.lists(st.integers(1, 10_000), max_size=40), st.integers(1, 9))
def test_every_scenario_has_one_shard_and_the_caps_add_up(sizes, count):
    weights = {f"s{n}": size for n, size in enumerate(sizes)}
    shards = split(list(weights), weights, count)
    assert shards.keys() == weights.keys()
    assert shards == split(list(weights)[::-1], weights, count)
    indexes = range(1, count + 1)
    loads = [sum(weights[i] for i in weights if shards[i] == index) for index in indexes]
    assert max(loads) - min(loads) <= max(sizes, default=0)
    assert sum(share_of(Decimal("4.99"), i, shards, weights) for i in indexes) == Decimal("4.99")


def test_local_history_does_not_move_a_scenario_to_another_shard(paid):
    paid.flow("a", *numbered(5), scenario("long", "x" * 4000, "y", "z"))

    def parts():
        plans = [paid.plan(flow="a", shard=f"{n}/3") for n in (1, 2, 3)]
        return [({row.id for row in plan.scenarios}, plan.cap_usd, plan.shard) for plan in plans]

    before = parts()
    paid.run(scenario=["s0", "long"])
    assert parts() == before
    assert before[0][0] == {"a/long"}


def test_policy_is_judged_on_the_whole_plan(paid):
    paid.flow("a", *numbered(8))
    whole = paid.plan(flow="a").estimate_usd
    assert paid.run(flow="a", shard="1/8", max_usd=whole / 2).plan.refusal.rule == "ceiling"


def test_the_shards_count_as_one_full_run_and_an_empty_one_passes(paid):
    paid.flow("a", *numbered(2))
    paid.budget(full_runs_per_week=1)
    runs = [paid.run(all=True, yes=True, fresh=True, shard=f"{n}/3") for n in (1, 2, 3)]
    assert [(run.exit_code, len(run.results)) for run in runs] == [(0, 1), (0, 1), (0, 0)]
    again = paid.run(all=True, yes=True, fresh=True, shard="1/3")
    assert again.plan.refusal.rule == "full_runs_per_week"


def test_one_shards_output_folder_does_not_change_the_next_ones_plan(paid):
    paid.flow("a", *numbered(2, smoke=True))
    paid.commit()
    paid.write("system.md", "changed\n")
    first = paid.run(affected=True, shard="1/2", output_dir=paid.root / "shards" / "1").plan
    second = paid.plan(affected=True, shard="2/2")
    assert (second.shard.plan_id, second.notes) == (first.shard.plan_id, first.notes)


@pytest.mark.parametrize(
    ("bot", "settings", "options"),
    [
        ({"python": "bot:other"}, {}, {}),
        ({"python": None, "chat": {"system": "system.md"}}, {}, {}),
        ({"env": {"MODE": "new"}}, {}, {}),
        ({}, {"models": {"judge": "openai:gpt-4.1-mini"}}, {}),
        ({}, {"timeout": 5}, {}),
        ({}, {}, {"mock_tools": True}),
    ],
)
def test_shards_of_different_bots_do_not_merge(paid, bot, settings, options):
    paid.write("bot.py", paid.read("bot.py") + "other = reply\n")
    paid.flow("a", *numbered(2))
    first = paid.run(flow="a", shard="1/2")
    paid.configure(bot, **settings)
    second = paid.run(flow="a", shard="2/2", **options)
    merged = paid.cli("report", first.run_id, second.run_id)
    assert (first.exit_code, second.exit_code, merged.code) == (0, 0, 4)
    assert "different plan" in merged.text


def test_a_variable_may_differ_between_shards_unless_it_chooses_the_bot(paid, monkeypatch):
    paid.configure({"python": "bot:${ENTRY}", "env": {"DATABASE": "${DB}"}})
    paid.flow("a", *numbered(2))

    def plan_id(entry, database):
        monkeypatch.setenv("ENTRY", entry)
        monkeypatch.setenv("DB", database)
        return paid.plan(flow="a", shard="1/2").shard.plan_id

    assert plan_id("reply", "one") == plan_id("reply", "two") != plan_id("other", "one")
