"""The folder of recordings: one file each, written whole, and named by a SHA-256."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from orchestrator.gateway.recordings.identity import digest
from orchestrator.gateway.recordings.recording import Recording
from orchestrator.serial import to_json, write_whole

_FILE_NAME = re.compile(r"[0-9a-f]{64}\.json")
_TIME = re.compile(rb'"at":\s*"([^"]+)"')
_HEAD_BYTES = 96
_UNDATED = datetime.min.replace(tzinfo=UTC)
_SHRINK_TO = 0.9  # of the bound, so that the next run need not evict again


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    at: datetime  # when the reply was paid for; a damaged file counts as the oldest of all
    size: int


@lru_cache(maxsize=1024)  # one call asks for its names several times
def name_of(key: str, occurrence: int, scenario: str | None = None) -> str:
    """Without a scenario, the name under which any scenario finds it."""
    return digest(key, occurrence, scenario)


def recorded_at(content: bytes) -> datetime:
    """From a file's first bytes. File times are no guide, since caches and copies reset them."""
    found = _TIME.search(content[:_HEAD_BYTES])
    try:
        return datetime.fromisoformat(found[1].decode()).astimezone(UTC) if found else _UNDATED
    except (ValueError, OverflowError):
        return _UNDATED


@dataclass(frozen=True, slots=True)
class Store:
    folder: Path

    def read(self, name: str) -> Recording | None:
        """Of any age. None if it is absent or damaged."""
        try:
            with open(self._path(name), "rb") as file:
                recording = Recording.of(json.load(file))
        except (OSError, ValueError, RecursionError):
            return None
        if recording is None:
            return None
        owners = (None, recording.scenario)
        names = (name_of(recording.key, recording.occurrence, owner) for owner in owners)
        return recording if name in names else None

    def has(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def write(self, name: str, recording: Recording) -> None:
        write_whole(self._path(name), to_json(recording.document()))

    def remove(self, name: str) -> None:
        Path(self._path(name)).unlink(missing_ok=True)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        entries = []
        for path, size in self._sizes().items():
            try:
                with open(path, "rb") as file:
                    entries.append(Entry(Path(path), recorded_at(file.read(_HEAD_BYTES)), size))
            except OSError:
                continue
        return sorted(entries, key=lambda entry: entry.at)

    def prune(self, before: datetime) -> list[Entry]:
        """Removes, and returns, those recorded before that moment."""
        return _removed(entry for entry in self.entries() if entry.at < before)

    def shrink(self, most_bytes: float) -> list[Entry]:
        """Removes, and returns, the oldest. Within the bound, no file is opened."""
        total = sum(self._sizes().values())
        evicted = []
        for entry in self.entries() if total > most_bytes else ():
            if total <= most_bytes * _SHRINK_TO:
                break
            total -= entry.size
            evicted.append(entry)
        return _removed(evicted)

    def _sizes(self) -> dict[str, int]:
        try:
            files = [file for file in os.scandir(self.folder) if _FILE_NAME.fullmatch(file.name)]
        except OSError:
            return {}
        sizes = {}
        for file in files:
            try:
                sizes[file.path] = file.stat().st_size
            except OSError:  # another run has just evicted it
                continue
        return sizes

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, f"{name}.json")  # a Path takes longer to make than to open


def _removed(entries: Iterable[Entry]) -> list[Entry]:
    removed = list(entries)
    for entry in removed:
        entry.path.unlink(missing_ok=True)
    return removed
