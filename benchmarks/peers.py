"""Us beside DeepEval and pydantic-evals: `make bench BENCH=peers`. speed.md has the method."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial

from benchmarks.targets import Target, conclude
from benchmarks.timing import Timing, race
from benchmarks.workload import BOTS, CONSENTS, PEERS, open_workload

ROUNDS = 3


def many_cases(cases: int = 1000) -> Iterator[Target]:
    with open_workload(cases) as work:
        contenders = {name: partial(work.on_peer, peer) for peer, name in PEERS.items()}
        for bot in BOTS:
            for consent, flags in CONSENTS.items():
                contenders[f"{bot} bot, {consent}"] = partial(work.on_ours, bot, flags)
        times = race(f"{cases:,} one-turn cases, no latency", contenders, ROUNDS)
    for bot, most in (("python", 1.0), ("chat", 0.6)):
        for consent in CONSENTS:
            ratio = over_best(times, f"{bot} bot, {consent}")
            yield Target(f"{cases:,} cases, {bot} bot / fastest peer, {consent}", ratio, most)


def slow_model() -> Iterator[Target]:
    turns, latency = 3, 0.2
    with open_workload(96, turns, latency) as work:
        contenders = {name: partial(work.on_ours, "chat", CONSENTS[name]) for name in CONSENTS}
        times = race("96 x 3 turns at 200 ms, chat bot", contenders, ROUNDS, warm_up=False)
    ideal = work.conversations / work.parallel * turns * latency
    for consent, timing in times.items():
        yield Target(f"96 x 3 turns, chat bot / the ideal, {consent}", timing.seconds / ideal, 1.2)


def over_best(times: Mapping[str, Timing], ours: str) -> float:
    return times[ours].seconds / min(times[name].seconds for name in PEERS.values())


def measure() -> list[Target]:
    return [*many_cases(), *slow_model()]


if __name__ == "__main__":
    sys.exit(conclude(measure()))
