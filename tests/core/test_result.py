"""The verdict, the exit code and the pass rates, from results made by hand."""

from decimal import Decimal

import pytest

from orchestrator.core.plan import Plan, PlannedScenario, Refusal, Shard
from orchestrator.core.result import (
    WORST_FIRST,
    Attempt,
    Result,
    Run,
    Trace,
    pass_rates,
    verdict_of,
)

STATUSES = {"+": "passed", "-": "failed", "!": "errored", "?": "not_run"}
SHARD = Shard(1, 2, "plan")


def tier(name):
    return "gating" if name.isupper() else "observation"


def results(text, swept=()):
    """From words such as `G+-`: a name, in capitals for a gate, and a mark for each iteration."""
    return [
        Result(name, name, "f", "scripted", tier(name), n, STATUSES[mark], swept=name in swept)
        for name, *marks in text.split()
        for n, mark in enumerate(marks)
    ]


def plan_of(names, **more):
    rows = (
        PlannedScenario(name, name, "f", "scripted", tier(name), 1, Decimal(0), "named", "measured")
        for name in names
    )
    return Plan(tuple(rows), **more)


@pytest.mark.parametrize(
    ("selected", "made", "more", "code"),
    [
        ("G", "G+", {}, 0),
        ("GH", "G+ H-", {}, 1),
        ("GH", "G! H-", {}, 1),
        ("GH", "G+ H!", {}, 4),
        ("GH", "G+ H?", {}, 4),
        ("GH", "G+", {}, 4),
        ("G", "G++", {"iterations": 2}, 0),
        ("G", "G+", {"iterations": 2}, 4),
        ("G", "G+-", {"iterations": 2}, 1),
        ("Go", "G+ o-", {}, 0),
        ("Go", "G+ o!", {}, 0),
        ("Go", "G+", {}, 0),
        ("o", "o-", {}, 0),
        ("o", "o!", {}, 4),
        ("G", "G+ S+", {"swept": ("S",)}, 0),
        ("G", "G+ S?", {"swept": ("S",)}, 0),
        ("G", "G+ S-", {"swept": ("S",)}, 1),
        ("G", "G+ S!", {"swept": ("S",)}, 4),
        ("G", "G+", {"swept": ("S",)}, 4),
        ("G", "G+", {"ungated": ("prompt.md",)}, 4),
        ("", "", {}, 4),
        ("", "", {"nothing_to_test": True}, 0),
        ("", "", {"shard": SHARD}, 0),
        ("o", "o!", {"shard": SHARD}, 4),
        ("G", "G+", {"refusal": Refusal("ceiling", "Too dear.")}, 3),
    ],
)
def test_the_exit_code(selected, made, more, code):
    plan = plan_of(selected, **more)
    verdict = verdict_of(plan, results(made, plan.swept))
    assert Run("id", plan, verdict).exit_code == code
    assert Run("id", plan, verdict, interrupted=True).exit_code == 130


@pytest.mark.parametrize(
    ("made", "rate", "every_iteration"),
    [
        ("A++ B++ C+-", 5 / 6, 2 / 3),
        ("A++ B-?", 2 / 3, 1 / 2),
        ("A++ S--", 1, 1),
        ("A--", 0, 0),
        ("A++ B+!", 1, None),
        ("A+- B??", 1 / 2, None),
        ("A!?", None, None),
    ],
)
def test_the_pass_rates(made, rate, every_iteration):
    assert pass_rates(results(made, swept="S")) == (rate, every_iteration)


def test_a_worse_status_sorts_first():
    ranked = sorted(results("A+?!-"), key=lambda result: WORST_FIRST.index(result.status))
    assert [result.status for result in ranked] == ["failed", "errored", "not_run", "passed"]


def test_what_never_ran_claims_no_spend_and_no_reuse():
    run = Run(None, plan_of("G"), "refused")
    assert (run.spent_usd, run.saved_usd) == (0, 0)
    assert (run.calls, run.reused_calls, run.simulated, run.resumable) == (0, 0, False, False)
    result = Result("G", "G", "f", "scripted", "gating", 0, "not_run")
    assert (result.spent_usd, result.duration_ms) == (0, 0)
    assert (result.reused, result.swept) == (False, False)


def test_an_attempt_is_not_made_again_unless_it_says_so():
    attempt = Attempt(*results("G!"), Trace("G", 0, "f.yaml:1", "", 1))
    assert (attempt.unfinished, attempt.needs_change) == (False, False)
