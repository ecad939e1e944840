"""Real commands in random order and in parallel. `make test-stateful` is the long form."""

import os
import time
from collections import Counter
from itertools import count

import pytest

from tests.stateful.repository import Repository
from tests.support.provider import Provider

MINUTES = float(os.environ.get("STATEFUL_MINUTES", 0))
SEED = int(os.environ.get("STATEFUL_SEED", 1))

pytestmark = pytest.mark.slow


def play(seed, root):
    with Provider() as provider:
        repository = Repository(seed, root, provider)
        repository.play()
    return repository


def reached(repository):
    """How often each thing that the promises are about came to pass."""
    seen = Counter(repositories=1, calls=len(repository.provider.requests))
    for command, done in repository.endings:
        seen["commands"] += 1
        seen["signalled"] += command.was_signalled and done.code not in range(5)
        seen["resumes that paid"] += bool(command.resumes and command.bill)
        seen["second resumes refused"] += "resumed already" in done.text
        seen["stopped by the cap"] += "The cap is usd.run" in done.text
        seen["stopped by the allowance"] += any(
            words in done.text for words in ("The allowance is usd.day", "other runs have taken")
        )
    return seen


def test_the_promises_hold(tmp_path):
    seen = reached(play(SEED, tmp_path))
    assert seen["stopped by the allowance"] and seen["signalled"]


@pytest.mark.skipif(not MINUTES, reason="`make test-stateful` runs it")
def test_the_promises_hold_for_long(tmp_path):
    end, seen = time.monotonic() + 60 * MINUTES, Counter()
    for seed in count(SEED):
        seen.update(reached(play(seed, tmp_path / str(seed))))
        if time.monotonic() > end:
            break
    print("", *(f"{number:6} {what}" for what, number in seen.items()), sep="\n")
    assert all(seen.values()), "too short to reach every limit"
