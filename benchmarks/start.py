"""How long the quick commands take, beside the peers' imports: `make bench BENCH=start`."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.peers import over_best
from benchmarks.targets import Target, conclude
from benchmarks.timing import ROUNDS, Timing, race, timed
from benchmarks.workload import (
    NO_TELEMETRY,
    ORCHESTRATOR,
    PEERS,
    interpreter_of,
    state_in,
)
from tests.support.project import Folder

# Each command, what it must print, and its target.
STARTS = {
    "--help": ("Usage:", 0.2),
    "plan --smoke": ("one attempt each", 0.6),
    "budget check": ("turns", 0.6),
}


def start_up() -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as root:
        example = Folder(Path(root, "example")).copy_example()
        example.commit()
        state = state_in(Path(root))

        def for_the_first_time() -> Timing:
            fresh = state_in(Path(tempfile.mkdtemp(dir=root)))
            return timed([ORCHESTRATOR, "plan", "--smoke"], example.root, fresh, "one attempt each")

        contenders = {}
        for peer, name in PEERS.items():
            command = [interpreter_of(peer), "-c", f"import {peer}"]
            contenders[name] = partial(timed, command, example.root, NO_TELEMETRY, "")
        for words, (printed, _) in STARTS.items():
            command = [ORCHESTRATOR, *words.split()]
            contenders[words] = partial(timed, command, example.root, state, printed)
        contenders["plan --smoke, no counts cached"] = for_the_first_time
        times = race("Start-up", contenders, 2 * ROUNDS + 1)
    for words, (_, most) in STARTS.items():
        yield Target(f"{words} / the quickest peer's import", over_best(times, words), most)


def measure() -> list[Target]:
    return list(start_up())


if __name__ == "__main__":
    sys.exit(conclude(measure()))
