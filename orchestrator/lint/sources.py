"""The project's files as they were typed: for exact lines, and for what loading drops."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.corpus.scenario import Scenario
from orchestrator.documents.problems import Problems
from orchestrator.documents.text import decode, read_bytes
from orchestrator.documents.tree import Located
from orchestrator.documents.yaml_reader import read_yaml
from orchestrator.errors import BadInput


class Sources:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._documents: dict[str, list[Located]] = {}
        self._lines: dict[str, list[str]] = {}
        self._entries: dict[str, dict[int, Located]] = {}

    def entry(self, scenario: Scenario) -> Located:
        """Empty for one that was translated from another format."""
        file = scenario.file
        if file not in self._entries:
            lists = (each for each in self._read(file) if isinstance(each.value, list))
            self._entries[file] = {entry.line: entry for each in lists for entry in items(each)}
        return self._entries[file].get(scenario.line, Located({}, file, scenario.line))

    def blocks(self, scenario: Scenario) -> Iterator[Located]:
        """Each of its `expect` and `always`."""
        entry = self.entry(scenario)
        steps = [step for messages in under(entry, "messages") for step in items(messages)]
        for holder in (entry, *steps):
            yield from under(holder, "always")
            yield from under(holder, "expect")

    def line_of_check(self, scenario: Scenario, key: str, text: str) -> int | None:
        lists = (found for block in self.blocks(scenario) for found in under(block, key))
        return next((i.line for each in lists for i in items(each) if i.value == text), None)

    def line_of_key(self, scenario: Scenario, key: str) -> int | None:
        return next((found.line for found in under(self.entry(scenario), key)), None)

    def setting(self, file: str, *keys: str) -> Located:
        """The setting, or the nearest one above it that was typed."""
        place = next(iter(self._read(file)), Located({}, file))
        for key in keys:
            place = next(under(place, key), place)
        return place

    def text_at(self, place: Located) -> str:
        self._read(place.file)
        return "".join(self._lines[place.file][place.line - 1 : place.line])

    def _read(self, file: str) -> list[Located]:
        if file not in self._documents:
            self._documents[file], self._lines[file] = [], []
            with suppress(BadInput):  # it is absent, or not YAML
                content = read_bytes(self._root / file, file)
                self._documents[file] = read_yaml(content, file, Problems())
                self._lines[file] = decode(content, file).split("\n")
        return self._documents[file]


def under(place: Located, key: str) -> Iterator[Located]:
    if isinstance(place.value, dict) and key in place.value:
        yield place.at(key)


def items(place: Located) -> list[Located]:
    """A single value stands for a list of one."""
    if isinstance(place.value, list):
        return [place.at(n) for n in range(len(place.value))]
    return [place]
