"""Token counts that earlier commands made. Loading a vocabulary takes a third of a second."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_LINE = re.compile(r"^([0-9a-f]{24}) (\d{1,9})\n", re.MULTILINE)
_MOST_BYTES = 500_000


class Counts:
    """One line for each text, with its hash and never the text. The file may be lost at will."""

    def __init__(self, file: Path, count: Callable[[str], int]) -> None:
        self._file = file
        self._count = count
        self._known: dict[str, int] = {}
        with suppress(OSError):
            if file.stat().st_size > _MOST_BYTES:
                file.unlink()
            lines = _LINE.findall(file.read_text("ascii", "replace"))
            self._known = {key: int(tokens) for key, tokens in lines}

    def of(self, text: str) -> int:
        key = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
        if key not in self._known:
            self._known[key] = self._count(text)
            with suppress(OSError), open(self._file, "ab", buffering=0) as file:
                file.write(f"{key} {self._known[key]}\n".encode())
        return self._known[key]
