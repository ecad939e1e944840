"""Loading a project's scenarios, with all their errors at once."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.config.loading import find_config, load_project, scenario_places
from orchestrator.config.project import Project
from orchestrator.corpus.files import default_flow, files_in, relative_name
from orchestrator.corpus.reading import Reading
from orchestrator.corpus.scenario import Corpus, Scenario
from orchestrator.documents.problems import Problems
from orchestrator.documents.text import read_bytes
from orchestrator.errors import Diagnostic


def load(config: Path | None = None, extra: Sequence[Path] = ()) -> tuple[Project, Corpus]:
    file = find_config(config)
    problems = Problems()
    with problems.collect():
        project = load_project(file)
    if not problems:
        return project, load_corpus(project, extra)
    with problems.collect():
        _load(file.parent, scenario_places(file), extra)
    raise problems.error()


def load_corpus(project: Project, extra: Sequence[Path] = ()) -> Corpus:
    """`extra` are path arguments, from the current folder. They may lie outside the corpus."""
    return _load(project.root, project.settings.scenarios, extra)


def read_scenarios(project: Project, file: str, content: bytes) -> tuple[Scenario, ...]:
    """One file's scenarios from its bytes, such as the file as it was at a git ref."""
    reading = Reading()
    reading.add_file(file, content, default_flow(file, project.root, project.settings.scenarios))
    reading.problems.raise_any()
    return tuple(reading.scenarios)


def _load(root: Path, places: Sequence[str], extra: Sequence[Path]) -> Corpus:
    reading = Reading()
    names: dict[str, str] = {}  # by real path, so that a file reached twice is read once

    def read(place: Path, fix_if_absent: str | None) -> None:
        if not os.path.exists(place):
            name = relative_name(place, root)
            reading.problems.append(Diagnostic("no such file or folder", name, fix=fix_if_absent))
            return
        with reading.problems.collect():
            for path in files_in(place, root):
                if (real := os.path.realpath(path)) not in names:
                    file = names[real] = relative_name(path, root)
                    with reading.problems.collect():
                        content = read_bytes(path, file)
                        reading.add_file(file, content, default_flow(file, root, places))

    with _collector_paused():
        for place in places:
            # With path arguments, a project needs no folder of its own under the default name.
            if os.path.lexists(root / place) or not extra or place != "scenarios":
                read(root / place, "Create it, or correct `scenarios` in orchestrator.yaml.")
        configured = len(names)
        for path in extra:
            read(Path(os.path.abspath(path)), None)
    reading.problems.raise_any()
    files = tuple(names.values())
    outside = frozenset(files[configured:])
    return Corpus(tuple(reading.scenarios), files, tuple(reading.warnings), outside)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no cycles, and searching a growing corpus for them is much of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
