"""How likely a choice of scenarios is to catch a fault that is planted at random."""

from collections.abc import Set
from dataclasses import dataclass
from math import ceil, comb


def chance_to_meet(total: int, marked: int, drawn: int) -> float:
    """The chance that `drawn` of `total` things, taken at random, hold one of `marked`."""
    return 1 - comb(total - marked, drawn) / comb(total, drawn)


@dataclass(frozen=True, slots=True)
class Fault:
    """A regression that one edit brings. It breaks one in `one_in` of `among`, rounded up."""

    edit: str
    among: frozenset[str]
    one_in: int

    def chance_caught(self, chosen: Set[str]) -> float:
        """The share of all the ways to plant it in which a chosen scenario breaks."""
        broken = ceil(len(self.among) / self.one_in)
        return chance_to_meet(len(self.among), len(self.among & chosen), broken)
