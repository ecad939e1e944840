"""A line: one bot process's token, and the tabs that it is serving."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from orchestrator.gateway.account import Account
from orchestrator.gateway.keys import Keys
from orchestrator.gateway.tab import Mode, Tab


class Line:
    def __init__(self, token: str, url: str, keys: Keys) -> None:
        self.token = token
        self.tabs: list[Tab] = []
        self._url = url
        self._keys = keys
        # A bot that swallowed a failed call while it loaded is not the bot that was to be tested,
        # so the faults of that time pass to every tab that it serves.
        self._start_up = Tab(scenario="")
        self._has_served = False

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The whole environment for a bot's process: `base`, led here and with no real key."""
        return self._keys.environment(base, self._url, self.token)

    @contextmanager
    def serving(self, tab: Tab) -> Iterator[None]:
        self._has_served = True
        tab.faults += [fault for fault in self._start_up.faults if fault not in tab.faults]
        tab.need = tab.need or self._start_up.need
        self.tabs.append(tab)
        try:
            yield
        finally:
            self.tabs.remove(tab)

    def account(self, default_mode: Mode) -> Account:
        """Whom a call that arrives now is for."""
        if self.tabs:
            return Account.of(*dict.fromkeys(self.tabs))
        return Account(() if self._has_served else (self._start_up,), None, 0, default_mode, 0)
