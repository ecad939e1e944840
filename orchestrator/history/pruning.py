"""Drops old transcripts and recordings. Journals stay, and with them all spend and results."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.gateway.recordings.store import Store
from orchestrator.history.archives import TRANSCRIPT_FILES
from orchestrator.history.folder import COMPARISONS, REPLIES
from orchestrator.history.home import Home, id_prefix


@dataclass(frozen=True, slots=True)
class Pruned:
    runs: int
    recordings: int
    bytes: int


def prune(home: Home, before: datetime) -> Pruned:
    runs = freed = 0
    for run_id in home.run_ids():
        if run_id >= id_prefix(before) or home.is_live(run_id):
            continue
        paths = [home.runs / run_id / name for name in (*TRANSCRIPT_FILES, REPLIES, COMPARISONS)]
        present = [path for path in paths if path.exists()]
        runs += bool(present)
        for path in present:
            freed += path.stat().st_size
            path.unlink(missing_ok=True)
    recordings = Store(home.recordings).prune(before)
    return Pruned(runs, len(recordings), freed + sum(entry.size for entry in recordings))
