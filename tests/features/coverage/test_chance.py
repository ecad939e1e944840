import random

import pytest

from orchestrator.features.coverage.chance import Record


def finding(chance, rate, *, is_guard):
    """What proving concludes of a gate that fails by chance at this rate, after one full run."""
    record = Record(failed=1) if chance.random() < rate else Record(passed=1)
    failures = 0
    while (step := record.next_step(failures)) in ("try", "control"):
        fails = chance.random() < rate
        if step == "control":
            record = record.after_control(passed=not fails)
        elif fails or is_guard:
            failures += 1
        else:
            return "passes"
    return step


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_with_a_fifth_of_the_gates_flaky_few_rules_get_a_false_guard(rate):
    chance, false = random.Random(0), 0
    for _ in range(2000):
        rates = [rate if chance.random() < 0.2 else 0 for _ in range(3)]
        false += any(finding(chance, each, is_guard=False) == "guards" for each in rates)
    assert false / 2000 < 0.05


@pytest.mark.parametrize(("rate", "least"), [(0, 1), (0.2, 0.95), (0.4, 0.85)])
def test_a_real_guard_is_mostly_found_though_it_is_flaky(rate, least):
    chance = random.Random(0)
    found = [finding(chance, rate, is_guard=True) for _ in range(500)]
    assert found.count("guards") / 500 >= least
