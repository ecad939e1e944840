"""The verdict of `--affected` against an oracle. `make test-stateful` is the long form."""

import os
import time
from collections import Counter
from itertools import count

import pytest

from tests.stateful.verdicts.team import Team
from tests.support.provider import Provider

MINUTES = float(os.environ.get("STATEFUL_MINUTES", 0))
SEED = int(os.environ.get("STATEFUL_SEED", 1))
STEPS = 16

pytestmark = pytest.mark.slow


def play(seed, root):
    with Provider() as provider:
        team = Team(seed, root, provider)
        team.play(STEPS)
    return team.seen


@pytest.mark.parametrize("seed", [SEED, SEED + 1])
def test_the_verdict_is_true(seed, tmp_path):
    seen = play(seed, tmp_path)
    assert seen["command: a repeat"]


@pytest.mark.skipif(not MINUTES, reason="`make test-stateful` runs it")
def test_the_verdict_is_true_for_long(tmp_path):
    end, seen = time.monotonic() + 60 * MINUTES, Counter()
    for seed in count(SEED):
        seen.update(play(seed, tmp_path / str(seed)), seeds=1)
        if time.monotonic() > end:
            break
    print("", *(f"{seen[what]:6} {what}" for what in sorted(seen)), sep="\n")
    assert all(seen[f"exit: {code}"] for code in (0, 1, 4, "killed")), "too short to see each end"
