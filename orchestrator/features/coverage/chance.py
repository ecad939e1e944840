"""How likely it is that a gate's failures are chance, given its record with the whole prompt."""

from dataclasses import dataclass

# Before anything is seen of a gate: most are steady, and a fifth fail about every other time.
_FLAKY_SHARE = 0.2
_STEADY_FAILS = 0.01
_FLAKY_WEIGHT = 2  # a flaky gate's rate is Beta(2, 2)

# Two failures reach this for a gate that has passed twice and never failed.
BY_CHANCE = 0.012


@dataclass(frozen=True, slots=True)
class Record:
    """How often a gate has passed and failed on new replies, with nothing taken from it."""

    passed: int = 0
    failed: int = 0

    def after(self, *, passed: int = 0, failed: int = 0) -> "Record":
        return Record(self.passed + passed, self.failed + failed)

    def chance_of(self, failures: int) -> float:
        """The probability that its next attempts, this many, all fail."""
        return self.after(failed=failures)._likelihood() / self._likelihood()

    def _likelihood(self) -> float:
        steady = _STEADY_FAILS**self.failed * (1 - _STEADY_FAILS) ** self.passed
        flaky = 1.0
        for seen, before in enumerate((*range(self.failed), *range(self.passed))):
            flaky *= (_FLAKY_WEIGHT + before) / (2 * _FLAKY_WEIGHT + seen)
        return (1 - _FLAKY_SHARE) * steady + _FLAKY_SHARE * flaky
