"""A DuckDB index over the run folders.

DuckDB lets one process at a time write a file, so no process opens the shared one. Each works on
a copy of its own, brings that up to date, and puts it back whole. Whoever is last wins, and the
next reader adds whatever that one lacked.
"""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from orchestrator.history.folder import JOURNAL, RunFolder
from orchestrator.history.home import Home
from orchestrator.history.tables import TABLES, rows_of
from orchestrator.serial import FORMAT, fingerprint

T = TypeVar("T")
Index = duckdb.DuckDBPyConnection

_NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_SEALED = {
    **_NO_DOWNLOADS,
    "enable_external_access": False,
    "python_enable_replacements": False,
    "lock_configuration": True,
}
_STILL_GROWING = -1


def index_file(home: Home) -> Path:
    """Named for its layout, so that two releases that share a home leave each other's alone."""
    return home.cache / f"index-{FORMAT}-{fingerprint([TABLES, duckdb.__version__])[:8]}.duckdb"


def consult(home: Home, question: Callable[[Index], T]) -> T:
    """Asks a current, read-only index, which reaches no file and no network."""
    # Damage may show only when the question reaches it. A fault of ours raises again below.
    with suppress(duckdb.Error, UnicodeError):
        return _consult(home, question, rebuild=False)
    return _consult(home, question, rebuild=True)


def _consult(home: Home, question: Callable[[Index], T], *, rebuild: bool) -> T:
    with tempfile.TemporaryDirectory(prefix="orchestrator-") as scratch:
        own = Path(scratch, "history.duckdb")
        if not rebuild:
            with suppress(OSError):
                shutil.copyfile(index_file(home), own)
        with duckdb.connect(own, config={**_NO_DOWNLOADS}) as index:
            index.execute("SET enable_progress_bar = false")
            changed = _update(index, home, Path(scratch))
        if changed:
            _share(own, index_file(home))
        with duckdb.connect(own, read_only=True, config={**_SEALED}) as index:
            return question(index)


def _update(index: Index, home: Home, scratch: Path) -> bool:
    """Reads the journals that are new or have grown, and forgets the runs that are gone."""
    for table, columns in TABLES.items():
        listed = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        index.execute(f"CREATE TABLE IF NOT EXISTS {table} ({listed})")
    # One JSON text: binding a thousand rows costs more than everything else here.
    index.execute("CREATE SCHEMA IF NOT EXISTS private")
    index.execute("CREATE TABLE IF NOT EXISTS private.journals (sizes VARCHAR)")
    stored = index.execute("SELECT sizes FROM private.journals").fetchone()
    known: dict[str, int] = json.loads(stored[0]) if stored else {}
    sizes = {run_id: _size(home, run_id) for run_id in home.run_ids()}
    due = [i for i, size in sizes.items() if size == _STILL_GROWING or known.get(i) != size]
    stale = [*(known.keys() - sizes.keys()), *(known.keys() & due)]
    if not (due or stale):
        return False

    _write_rows(home, due, sizes, scratch)
    for table, columns in TABLES.items():
        if stale:
            index.execute(f"DELETE FROM {table} WHERE run_id IN (SELECT unnest(?))", [stale])
        index.execute(
            f"INSERT INTO {table} SELECT * FROM read_json(?, columns = {dict(columns)}, "
            "format = 'newline_delimited')",
            [str(scratch / table)],
        )
    index.execute("DELETE FROM private.journals")
    index.execute("INSERT INTO private.journals VALUES (?)", [json.dumps(sizes)])
    return True


def _size(home: Home, run_id: str) -> int:
    if home.is_live(run_id):
        return _STILL_GROWING
    try:
        return (home.runs / run_id / JOURNAL).stat().st_size
    except OSError:
        return 0


def _write_rows(home: Home, run_ids: Sequence[str], sizes: dict[str, int], scratch: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=lambda usd: f"{usd:.12f}").encode
    with ExitStack() as stack:
        # A bot may send a lone surrogate, which DuckDB would refuse.
        files = {
            table: stack.enter_context((scratch / table).open("w", -1, "utf-8", "replace"))
            for table in TABLES
        }
        for run_id in run_ids:
            folder = RunFolder(home.runs / run_id)
            for table, row in rows_of(folder, live=sizes[run_id] == _STILL_GROWING):
                files[table].write(f"{encode(row)}\n")


def _share(own: Path, shared: Path) -> None:
    """If it cannot be saved, the next reader only has more to read."""
    draft = shared.with_name(f".{shared.name}.{secrets.token_hex(4)}.tmp")
    with suppress(OSError):
        try:
            shared.parent.mkdir(exist_ok=True)
            shutil.copyfile(own, draft)
            os.replace(draft, shared)
        finally:
            draft.unlink(missing_ok=True)
