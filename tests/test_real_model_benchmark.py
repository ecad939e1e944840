"""The real-model benchmark's scoring is right, and can fail."""

from itertools import combinations

import pytest

from benchmarks.real_model.edits import PROMPT, in_order
from benchmarks.real_model.scoring import (
    Audit,
    Commit,
    Figures,
    Outcome,
    Stage,
    report,
    scores,
    targets,
)
from benchmarks.real_model.steps import changed

GATES = "abcdefgh"


def full_run(reds=""):
    return [Outcome(gate=gate, passed=gate not in reds, usd=0.01) for gate in GATES]


def commit(reds, repeated, with_map="ab", is_faulty=True):
    return Commit(
        name="an edit",
        is_faulty=is_faulty,
        with_map=list(with_map),
        without_map=["b", "c", "d"],
        full_run=full_run(reds),
        repeated=list(repeated),
    )


def figures(*commits, **more):
    """Gate h has failed by chance."""
    return Figures(opening=[full_run(), full_run("h")], commits=list(commits), **more)


def test_only_a_steady_gate_that_keeps_failing_catches_a_fault():
    found = scores(figures(commit("a", "a"), commit("b", ""), commit("h", "h", with_map="h")))
    assert [score.caught for score in found.values()] == [1, 0, pytest.approx(5 / 8), 1]
    assert (found["With the map"].chance_red, found["Without the map"].chance_red) == (2, 1)
    assert found["With the map"].usd == pytest.approx(0.05)
    assert found["At random"].usd == pytest.approx(0.15)


def test_a_random_choice_is_scored_as_the_mean_of_every_choice():
    caught = [bool({"a", "c"} & {*chosen}) for chosen in combinations(GATES, 5)]
    score = scores(figures(commit("ac", "ac")))["At random"]
    assert score.caught == pytest.approx(sum(caught) / len(caught))


def test_any_red_on_a_harmless_edit_is_false_and_no_catch():
    score = scores(figures(commit("a", "a", is_faulty=False)))["With the map"]
    assert (score.caught, score.harmless_red) == (0, 1)


def test_each_aim_is_met_or_missed_on_its_own_figure():
    def met(usd=0.15, failures=2, edit=None):
        audits = [Audit(rule="r", gate="a", failures=failures)]
        proving = Stage(usd=usd, is_over=True)
        found = figures(edit or commit("a", "a"), proving=proving, audits=audits)
        return [is_met for _, is_met in targets(found)]

    assert met() == [True, True, True]
    assert met(usd=0.17) == [False, True, True]
    assert met(failures=1) == [True, False, True]
    assert met(edit=commit("c", "c")) == [True, True, False]
    assert met(edit=commit("a", "a", with_map="abcdef")) == [True, True, False]
    assert not any(is_met for _, is_met in targets(Figures()))


def test_a_fault_that_a_full_run_misses_is_reported_as_missed():
    assert "missed: an edit (broke no steady gate)" in report(figures(commit("", "")))


def test_every_rule_has_one_fault_and_every_edit_changes_one_rule():
    edits = in_order()
    assert all(PROMPT.count(edit.old) == 1 for edit in edits)
    lines = [PROMPT[: PROMPT.index(edit.old)].count("\n") for edit in edits if edit.is_faulty]
    rules = [number for number, line in enumerate(PROMPT.splitlines()) if line.endswith(".")]
    assert sorted(lines) == rules
    assert len(rules) >= 25


def test_a_guard_is_tried_again_on_a_prompt_that_differs_in_its_rule_alone():
    assert changed("We open at 7am.", "renumbered") == PROMPT.replace("7am", "8am")
    assert changed("We open at 7am.", "removed") == PROMPT.replace("- We open at 7am.\n", "")
