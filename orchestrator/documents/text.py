"""Reads a user's file as text. This is the one place where its encoding is decided."""

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.core.errors import BadInput, Diagnostic

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_BYTES = 32 * 2**20
WINDOWS_1252 = "cp1252"

_UTF_8 = ("ascii", "utf_8")
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
# The library's score for garbled text. Most Polish, Russian or Chinese, read as Windows-1252,
# scores 1 or more. Its default limit of 0.2 would also refuse much Portuguese and Finnish.
_MAX_CHAOS = 1.0
_SAMPLE = 16_384  # how much of a file's start is scored; all of it must decode


class Decoded(NamedTuple):
    """A file's text, with its byte order mark and line endings, and the codec that restores it."""

    text: str
    encoding: str


def read_bytes(path: Path, file: str) -> bytes:
    """A file's bytes, up to one more than MAX_BYTES. `file` is the name that errors give."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput(Diagnostic("is not a file", file))
        with path.open("rb") as stream:
            return stream.read(min(path.stat().st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise BadInput(Diagnostic(f"cannot be read: {error.strerror}", file)) from None


def refuse_if_large(content: bytes, file: str) -> None:
    if len(content) > MAX_BYTES:
        message = f"is larger than {MAX_BYTES // 2**20} MiB"
        raise BadInput(Diagnostic(message, file, fix="Split it into several files."))


def decode(content: bytes, file: str, declared: str | None = None) -> str:
    """The text, with no byte order mark and with every line ending in a line feed."""
    text = decode_as_typed(content, file, declared).text.lstrip("\ufeff")
    # Files that were joined with `cat` carry a mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def decode_as_typed(content: bytes, file: str, declared: str | None = None) -> Decoded:
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252, and refuses anything else.

    `declared` is a code page that the file itself names. It takes the place of Windows-1252.
    """
    refuse_if_large(content, file)
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return Decoded(content.decode(), "utf_8")
    from charset_normalizer import from_bytes  # slow to import, and few files need it

    # With a finite threshold, the library drops valid UTF-8 that is rich in emoji or symbols.
    matches = from_bytes(
        content,
        steps=1,
        chunk_size=_SAMPLE,
        cp_isolation=[*_UTF_8, *_WIDE, declared or WINDOWS_1252],
        threshold=math.inf,
        preemptive_behaviour=False,  # a `charset=` in a scenario is not about the file
    )
    match = min(matches, key=_preference, default=None)
    if match is None or _is_garbled(match, declared):
        message = "is neither UTF-8 nor Western European Windows text"
        raise BadInput(
            Diagnostic(message, file, _first_bad_line(content), "Save the file as UTF-8.")
        )
    encoding = "utf_8" if match.encoding in _UTF_8 else match.encoding
    if encoding in ("utf_16", "utf_32"):  # these codecs would write the machine's byte order
        encoding += "_le" if content.startswith(b"\xff") else "_be"
    return Decoded(("\ufeff" if match.bom else "") + str(match), encoding)


def _preference(match: "CharsetMatch") -> tuple[bool, bool, bool]:
    """Orders the possible readings: those with no NUL, then UTF-8, then the code page.

    The library's own order, which breaks ties, takes short UTF-8 and Windows-1252 files for UTF-16.
    """
    return "\0" in str(match), match.encoding not in _UTF_8, match.encoding in _WIDE


def _is_garbled(match: "CharsetMatch", declared: str | None) -> bool:
    if match.encoding in _UTF_8 or match.bom:
        return False
    if match.encoding in _WIDE:  # nearly any bytes decode as UTF-16, but real text has zero bytes
        return b"\0" not in match.raw
    return not declared and match.chaos >= _MAX_CHAOS


def _first_bad_line(content: bytes) -> int | None:
    """The first line that is not UTF-8, for the error message."""
    try:
        content.decode()
    except UnicodeDecodeError as error:
        return content.count(b"\n", 0, error.start) + 1
    return None
