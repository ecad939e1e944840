"""A copy of a run's folder, where --output-dir asks for one."""

import shutil
from pathlib import Path

from orchestrator.errors import BadInput, Diagnostic
from orchestrator.history.folder import RECORD, RunFolder, is_part_of_a_run

_FIX = "Give --output-dir a folder of its own, which can be written."


def make_room(target: Path, *, keep_earlier: bool) -> None:
    """Before anything is spent. An earlier copy goes, lest a refused run leave its green behind."""
    try:
        target.mkdir(parents=True, exist_ok=True)
        present = [target / name for name in RECORD if (target / name).exists()]
        if present and not is_part_of_a_run(present[0]):
            raise BadInput(Diagnostic("a run would overwrite this", str(present[0]), fix=_FIX))
        is_the_original = target.resolve().parent.name == "runs" and target.name[:8].isdigit()
        if present and is_the_original:
            raise BadInput(Diagnostic("this is an earlier run's own folder", str(target), fix=_FIX))
        for file in () if keep_earlier else reversed(present):
            file.unlink()
    except OSError as error:
        raise BadInput(
            Diagnostic(error.strerror or "not writable", str(target), fix=_FIX)
        ) from None


def copy_run(folder: RunFolder, target: Path) -> None:
    for name in RECORD:
        shutil.copyfile(folder.path / name, target / name)
