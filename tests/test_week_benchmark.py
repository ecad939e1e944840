"""The week benchmark's scoring is right, and can fail."""

from itertools import combinations

import pytest

from benchmarks.week import recall
from benchmarks.week.chance import Fault
from benchmarks.week.project import Project
from benchmarks.week.retail import Retail
from tests.support.provider import Provider


@pytest.mark.parametrize("chosen", ["", "z", "a", "abz", "abcdefg"])
def test_the_chance_of_a_catch_is_the_share_of_plantings_that_are_caught(chosen):
    plantings = list(combinations("abcdefg", 2))  # a fifth of seven, rounded up
    caught = [broken for broken in plantings if set(broken) & set(chosen)]
    fault = Fault("an edit", frozenset("abcdefg"), one_in=5)
    assert fault.chance_caught(set(chosen)) == pytest.approx(len(caught) / len(plantings))


@pytest.mark.parametrize("week", [recall.FRIENDLY, recall.HARD], ids=lambda week: week.name)
def test_a_choice_that_ignores_the_edit_falls_short(shared_data, tmp_path, week):
    data, labels = (
        shared_data / "selection/retail.jsonl",
        shared_data / "selection/calls-retail.tsv",
    )
    with Provider() as provider:
        faults = recall.Faults(Retail(Project(tmp_path, provider), data), data, labels)
    mix = faults.of_week(week)
    assert sum(weight for weight, _ in mix) == pytest.approx(1)
    every_tenth = frozenset(sorted(faults.everything)[::10])
    _, targets = recall.compare(faults, {fault.edit: every_tenth for _, fault in mix}, week)
    assert not all(met for _, met in targets)
