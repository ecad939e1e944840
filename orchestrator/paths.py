"""How a file is named in messages, patterns and stored runs."""

import os
from pathlib import Path


def relative_name(path: Path, root: Path) -> str:
    """With forward slashes, and with `..` for a file outside `root`."""
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # on another Windows drive
        return path.as_posix()
