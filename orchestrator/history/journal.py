"""Append-only files."""

from pathlib import Path


class AppendOnly:
    """Unbuffered, so that a line which `append` accepted outlives kill -9."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._torn = False

    def append(self, line: bytes) -> None:
        """Raises OSError when the line may not be there whole."""
        data = memoryview(b"\n" + line if self._torn else line)
        self._torn = True
        while data:
            data = data[self._file.write(data) :]
        self._torn = False

    def close(self) -> None:
        self._file.close()
