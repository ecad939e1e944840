"""A measured figure beside the most that it may be."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    most: float
    unit: str = "{:.2f}x"

    @property
    def is_met(self) -> bool:
        return self.measured <= self.most


def conclude(targets: Sequence[Target]) -> int:
    """Prints the table, and returns the exit code."""
    print(f"\n{'':<56}{'measured':>9}{'at most':>9}")
    for target in targets:
        measured, most = target.unit.format(target.measured), target.unit.format(target.most)
        print(f"{target.name:<56}{measured:>9}{most:>9}  {'met' if target.is_met else 'NOT MET'}")
    return 0 if all(target.is_met for target in targets) else 1
