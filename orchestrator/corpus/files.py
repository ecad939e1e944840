"""Which files hold scenarios, and what their place says about them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.errors import BadInput, Diagnostic
from orchestrator.paths import relative_name

SUFFIXES = (
    *(".yaml", ".yml", ".json", ".csv", ".tsv", ".txt"),
    *(".xml", ".aievaluationdefinition", ".aitestingdefinition"),
)
# A folder's files that may hold tests, but are not read.
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".jsonl", ".template")

_METADATA_SUFFIX = re.compile(r"\.ai(Evaluation|Testing)Definition(-meta)?$", re.IGNORECASE)


def files_in(place: Path, root: Path) -> list[Path]:
    """The file itself, or those at any depth of a folder that may hold tests. None is hidden."""
    if not os.path.isdir(place):
        return [place]
    try:
        return sorted(_walk(place, set()), key=Path.as_posix)
    except OSError as error:
        name = relative_name(Path(error.filename or place), root)
        raise BadInput(Diagnostic(f"cannot be read: {error.strerror}", name)) from None


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in seen:  # links may form a loop
        return
    seen.add(real)
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if os.path.isdir(path):
            yield from _walk(path, seen)
        elif path.suffix.lower() in (*SUFFIXES, *UNREAD_SUFFIXES):
            yield path


def default_flow(file: str, root: Path, places: Sequence[str]) -> str:
    """The file's top folder under a configured one, else its stem."""
    path = Path(os.path.normpath(root / file))
    for place in places:
        folder = os.path.normpath(root / place)
        if path.is_relative_to(folder) and len(parts := path.relative_to(folder).parts) > 1:
            return parts[0]
    return stem_of(path)


def stem_of(path: Path) -> str:
    return _METADATA_SUFFIX.sub("", path.stem) or path.stem
