"""Drops old transcripts and recordings. Journals stay, and with them all spend and results."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.history.migrations import migrated_recordings
from orchestrator.history.run_folder import COMPARISONS, REPLIES, TRANSCRIPT_FILES
from orchestrator.history.state_dir import StateDir, id_prefix


@dataclass(frozen=True, slots=True)
class Pruned:
    """What `history prune` removed. The fields are the keys of its JSON."""

    runs: int
    recordings: int
    bytes: int


def prune(state_dir: StateDir, before: datetime) -> Pruned:
    """Removes the transcripts of ended runs, and the recordings, from before this time."""
    runs = freed = 0
    for run_id in state_dir.run_ids():
        if run_id >= id_prefix(before) or state_dir.is_live(run_id):
            continue
        paths = [
            state_dir.runs / run_id / name for name in (*TRANSCRIPT_FILES, REPLIES, COMPARISONS)
        ]
        present = [path for path in paths if path.exists()]
        runs += bool(present)
        for path in present:
            freed += path.stat().st_size
            path.unlink(missing_ok=True)
    recordings = migrated_recordings(state_dir).prune(before)
    return Pruned(runs, len(recordings), freed + sum(entry.size for entry in recordings))
