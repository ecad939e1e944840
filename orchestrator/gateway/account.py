"""Whom one call is for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from orchestrator.gateway.tab import Fault, Mode, Tab

# When a call could be for any of several tabs, it may do only what all of them allow.
_STRICTEST_FIRST = (Mode.FORBIDDEN, Mode.RECORDED_ONLY, Mode.SAMPLE, Mode.FRESH, Mode.REUSE)


@dataclass(frozen=True, slots=True)
class Account:
    """Fixed when the call arrives, since its line may have moved on by the time it settles."""

    tabs: tuple[Tab, ...]  # those that bear its faults and waits
    payer: Tab | None  # the one that it is charged to, if that is known
    turn: int
    mode: Mode
    priority: int

    @staticmethod
    def of(*tabs: Tab) -> "Account":
        payer = tabs[0] if len(tabs) == 1 else None
        mode = min((tab.mode for tab in tabs), key=_STRICTEST_FIRST.index)
        priority = min(tab.priority for tab in tabs)
        return Account(tabs, payer, payer.turn if payer else 0, mode, priority)

    def add(self, fault: Fault) -> None:
        for tab in self.tabs:
            tab.faults.append(fault)

    def retract(self, fault: Fault) -> None:
        for tab in self.tabs:
            tab.faults[:] = [other for other in tab.faults if other is not fault]

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with ExitStack() as stack:
            for tab in self.tabs:
                stack.enter_context(tab.waiting())
            yield
