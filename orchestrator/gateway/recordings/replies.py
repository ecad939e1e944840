"""The replies that one run paid for, so that resuming it pays for none of them twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator.gateway.flight import Flight
from orchestrator.gateway.recordings.recording import Recording
from orchestrator.money.loose import mapping, parse
from orchestrator.serial import to_json


class Replies:
    def __init__(self, own: Path, inherited: Sequence[Path] = ()) -> None:
        self._own = own
        # By request and occurrence: each reply, with the attempts that it may have been for.
        self._inherited: dict[tuple[str, int], list[tuple[Any, Recording]]] = defaultdict(list)
        for line in (line for path in inherited for line in _lines(path)):
            document = mapping(parse(line))
            reply, attempts = Recording.of(document), document.get("attempts")
            if reply and isinstance(attempts, list):
                self._inherited[reply.key, reply.occurrence].append((attempts, reply))

    def take(self, flight: Flight) -> Recording | None:
        """What the stopped run got for this very call. Each reply is handed out once."""
        candidates = self._inherited.get((flight.order.key, flight.occurrence), [])
        for index, (attempts, reply) in enumerate(candidates):
            if any(attempt in attempts for attempt in _attempts(flight)):
                del candidates[index]
                return reply
        return None

    def add(self, flight: Flight, reply: Recording) -> None:
        """Raises OSError."""
        line = {**reply.document(), "request": None, "attempts": _attempts(flight)}
        with open(self._own, "ab") as file:
            file.write(f"{to_json(line)}\n".encode())


def _attempts(flight: Flight) -> list[list[str | int]]:
    return [[tab.scenario, tab.iteration] for tab in flight.account.tabs]


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from file
    except OSError:  # it paid for nothing
        return
