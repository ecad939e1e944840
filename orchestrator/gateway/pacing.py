"""When one provider may next be called. Every worker's calls share it."""

import asyncio
import time
from collections.abc import Callable

from orchestrator.gateway.wires.protocol import Failure

FIRST_BACK_OFF = 0.5
_LONGEST_BACK_OFF = 8.0
_WIDEST_GAP = 10.0
_GIVE_UPS_WHEN_DOWN = 3
_CHECK_EVERY = 0.1


class Pace:
    def __init__(self, requests_per_minute: float | None) -> None:
        self._least_gap = 60 / requests_per_minute if requests_per_minute else 0.0
        self._learnt_gap = 0.0  # widened by a 429, narrowed by each success
        self._last_start = self._paused_until = float("-inf")
        self._give_ups = 0
        self._queue = asyncio.Lock()

    @property
    def down(self) -> bool:
        """Call after call has used up its retries, with no success between."""
        return self._give_ups >= _GIVE_UPS_WHEN_DOWN

    async def rest(self, check: Callable[[], None]) -> None:
        """Waits out a back-off. `check` raises once the run has stopped."""
        while (wait := self._paused_until - time.monotonic()) > 0:
            check()
            await asyncio.sleep(min(wait, _CHECK_EVERY))

    async def take_turn(self, check: Callable[[], None]) -> None:
        async with self._queue:
            while (wait := self._next_start() - time.monotonic()) > 0:
                check()
                await asyncio.sleep(min(wait, _CHECK_EVERY))
            self._last_start = time.monotonic()

    def back_off(self, failure: Failure, status: int | None, failures: int) -> float:
        """Pauses every call, and returns for how many seconds."""
        usual: float = min(FIRST_BACK_OFF * 2 ** min(failures - 1, 10), _LONGEST_BACK_OFF)
        wait = usual if failure.wait is None else failure.wait
        now = time.monotonic()
        # Without a gap, all that waited would start together and meet the same limit again.
        if status == 429 and now >= self._paused_until:
            self._learnt_gap = min(max(1.5 * self._learnt_gap, min(wait, 1) / 4), _WIDEST_GAP, wait)
        self._paused_until = max(self._paused_until, now + wait)
        return wait

    def succeeded(self) -> None:
        self._give_ups = 0
        self._learnt_gap = self._learnt_gap * 0.9 if self._learnt_gap > 0.005 else 0.0

    def gave_up(self) -> None:
        self._give_ups += 1

    def _next_start(self) -> float:
        return max(self._paused_until, self._last_start + max(self._least_gap, self._learnt_gap))
