"""A catalog file as a whole: its fingerprint, and a copy for a bot that writes."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# SQLite and DuckDB keep their newest writes beside the file.
_LOGS = ("-wal", ".wal")


def file_fingerprint(path: Path) -> str | None:
    """Of all its bytes, so that a write to any table counts. None if it cannot be read."""
    digest = hashlib.sha256()
    try:
        for part in _parts(path):
            with part.open("rb") as stream:
                while block := stream.read(2**20):
                    digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()[:16]


@contextmanager
def private_copy(path: Path) -> Iterator[Path]:
    """Writable even if the original is not."""
    with tempfile.TemporaryDirectory(prefix="catalog-", ignore_cleanup_errors=True) as folder:
        for part in _parts(path):
            shutil.copyfile(part, Path(folder, part.name))
        yield Path(folder, path.name)


def _parts(path: Path) -> list[Path]:
    logs = (path.with_name(path.name + ending) for ending in _LOGS)
    return [path, *(log for log in logs if log.is_file())]
