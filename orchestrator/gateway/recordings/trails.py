"""The requests that each scenario last had recorded, kept only to explain a miss."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.gateway.recordings.identity import digest
from orchestrator.money.loose import mapping
from orchestrator.serial import FORMAT, to_json, write_whole


@dataclass(frozen=True, slots=True)
class Trails:
    """A trail maps each call's place in the conversation to its request's key."""

    folder: Path
    project: str  # two projects of one repository can use the same scenario ids

    def read(self, scenario: str) -> Mapping[str, str]:
        try:
            with open(self._path(scenario), "rb") as file:
                stored = mapping(json.load(file))
        except (OSError, ValueError, RecursionError):
            return {}
        return {place: str(key) for place, key in mapping(stored.get("requests")).items()}

    def update(self, scenario: str, trail: Mapping[str, str]) -> None:
        """A conversation that stopped early leaves what is known of its later turns."""
        known = self.read(scenario)
        if not trail.items() <= known.items():
            stored = {"format": FORMAT, "scenario": scenario, "requests": {**known, **trail}}
            write_whole(self._path(scenario), to_json(stored))

    def _path(self, scenario: str) -> str:
        return os.path.join(self.folder, f"{digest(self.project, scenario)}.json")
