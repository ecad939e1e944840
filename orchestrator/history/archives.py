"""A run's folder as one file, so that nobody can ever see half of it."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from orchestrator.history.folder import CONFIG, JOURNAL, RESULTS, SUMMARY, TRACES
from orchestrator.history.home import Home
from orchestrator.serial import document

SPEND_FILES = (JOURNAL, SUMMARY, CONFIG)
TRANSCRIPT_FILES = (RESULTS, TRACES)


def pack(folder: Path, *, transcripts: bool) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in (*SPEND_FILES, *(TRANSCRIPT_FILES if transcripts else ())):
            if (folder / name).exists():
                archive.write(folder / name, name)
        # A killed run has no last line, so the allowance dates it by this.
        written = (folder / JOURNAL).stat().st_mtime
        archive.comment = json.dumps(document({"journal_written": written})).encode()
    return packed.getvalue()


def unpack(content: bytes, home: Home, run_id: str) -> None:
    draft = Path(tempfile.mkdtemp(prefix=".pulling-", dir=home.runs))
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in {*SPEND_FILES, *TRANSCRIPT_FILES}.intersection(archive.namelist()):
                archive.extract(name, draft)
            written = json.loads(archive.comment)["journal_written"]
        os.utime(draft / JOURNAL, (written, written))
        draft.chmod(home.runs.stat().st_mode)
        try:
            draft.rename(home.runs / run_id)
        except OSError:
            if not (home.runs / run_id).exists():  # else another process has just pulled it
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
