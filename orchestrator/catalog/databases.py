"""One table of a Parquet, SQLite or DuckDB file."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import BadInput, Diagnostic

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Table = tuple[list[str], Sequence[Sequence[Any]]]


def connect(database: str = ":memory:") -> "DuckDBPyConnection":
    """DuckDB, which will fetch no extension and write to no file."""
    import duckdb

    offline: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    return duckdb.connect(database, read_only=database != ":memory:", config=offline)


def read_sqlite(path: Path, file: str, table: str | None) -> Table:
    """With the standard library: DuckDB would need a download to read SQLite."""
    import sqlite3

    listing = (
        "SELECT name FROM sqlite_master "
        "WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
    )
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            name = _chosen([name for (name,) in database.execute(listing)], table, file)
            return _fetched(database.execute(f"SELECT * FROM {_quoted(name)}"))
    except sqlite3.Error as error:
        raise _unreadable(file, error) from None


def read_duckdb(path: Path, file: str, table: str | None) -> Table:
    import duckdb

    listing = "SELECT table_name, table_schema FROM information_schema.tables"
    try:
        with connect(str(path)) as database:
            places = {
                name if schema == "main" else f"{schema}.{name}": (schema, name)
                for name, schema in database.execute(listing).fetchall()
            }
            place = ".".join(map(_quoted, places[_chosen(list(places), table, file)]))
            return _fetched(database.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {place}"))
    except duckdb.Error as error:
        raise _unreadable(file, error) from None


def read_parquet(path: Path, file: str) -> Table:
    import glob

    import duckdb

    query = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?, hive_partitioning = false)"
    try:
        with connect() as database:
            return _fetched(database.execute(query, [glob.escape(str(path))]))
    except duckdb.Error as error:
        raise _unreadable(file, error) from None


def _chosen(tables: list[str], wanted: str | None, file: str) -> str:
    matching = [name for name in tables if wanted is None or name.lower() == wanted.lower()]
    if len(matching) == 1:
        return matching[0]
    problem = f"has no table `{wanted}`" if wanted else f"has {len(tables)} tables"
    fix = f"Set catalog.table to one of {', '.join(sorted(tables))}." if tables else None
    raise BadInput(Diagnostic(problem, file, fix=fix))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _fetched(cursor: Any) -> Table:
    return [column[0] for column in cursor.description], cursor.fetchall()


def _unreadable(file: str, error: Exception) -> BadInput:
    first_line = str(error).partition("\n")[0]
    return BadInput(Diagnostic(f"cannot be read: {first_line}", file))
