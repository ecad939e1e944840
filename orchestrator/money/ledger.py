"""What the guard needs of the place where spend is kept."""

from decimal import Decimal
from typing import Protocol

from orchestrator.events import Event


class Ledger(Protocol):
    def record(self, event: Event) -> None:
        """Writes the event before it returns. Raises OSError when it cannot."""

    def lease(self, usd: Decimal) -> bool:
        """May this run's real spend plus its holds reach `usd` under the allowance?

        It is asked before every real call, so it must be cheap within the current lease.
        """
