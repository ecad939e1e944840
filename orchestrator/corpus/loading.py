"""Loading a project's scenarios, with all their errors at once."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from orchestrator.config.fluxloop import FluxLoopSettings
from orchestrator.config.loading import find_config, load_project, scenario_places
from orchestrator.config.project import Project
from orchestrator.corpus.files import UNREAD_SUFFIXES, default_flow, files_in
from orchestrator.corpus.formats.shapes import translate
from orchestrator.corpus.formats.translation import Translation
from orchestrator.corpus.reading import Reading
from orchestrator.corpus.scenario import Corpus, Scenario
from orchestrator.documents.problems import Problems
from orchestrator.documents.text import read_bytes
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.paths import relative_name


def load(config: Path | None = None, extra: Sequence[Path] = ()) -> tuple[Project, Corpus]:
    file = find_config(config)
    problems = Problems()
    with problems.collect():
        project = load_project(file)
    if not problems:
        return project, load_corpus(project, extra)
    with problems.collect():
        _load(Loader(file.parent, scenario_places(file)), extra)
    raise problems.error()


def load_corpus(project: Project, extra: Sequence[Path] = ()) -> Corpus:
    """`extra` are path arguments, from the current folder. They may lie outside the corpus."""
    return _load(Loader.of(project), extra)


def read_scenarios(project: Project, file: str, content: bytes) -> tuple[Scenario, ...]:
    """One file's scenarios from its bytes, such as the file as it was at a git ref."""
    loader = Loader.of(project)
    loader.add(file, content)
    loader.reading.problems.raise_any()
    return tuple(loader.reading.scenarios)


@dataclass(slots=True)
class Loader:
    """Reads files of any format into one `Reading`."""

    root: Path
    places: Sequence[str]
    follow_ups: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    translations: list[Translation] = field(default_factory=list)  # of the files that hold tests
    _seen: dict[str, Translation] = field(default_factory=dict)  # a file is read once

    @classmethod
    def of(cls, project: Project) -> Self:
        settings = project.settings
        if not isinstance(settings, FluxLoopSettings):
            return cls(project.root, settings.scenarios)
        loader = cls(project.root, settings.scenarios, settings.follow_ups)
        loader.reading.warnings += settings.warnings
        return loader

    def read(self, place: Path, fix_if_absent: str | None = None) -> None:
        """A file, which must hold tests, or a folder, whose other files are passed over."""
        problems = self.reading.problems
        if not os.path.exists(place):
            name = relative_name(place, self.root)
            problems.append(Diagnostic("no such file or folder", name, fix=fix_if_absent))
            return
        with problems.collect():
            for path in files_in(place, self.root):
                with problems.collect():
                    self._read_file(path, is_named=path == place)

    def _read_file(self, path: Path, *, is_named: bool) -> None:
        file, real = relative_name(path, self.root), os.path.realpath(path)
        if not is_named and path.suffix.lower() in UNREAD_SUFFIXES:
            self.reading.warnings.append(f"{file}: is not read; save its tests as YAML or CSV")
            return
        is_new = real not in self._seen
        if is_new:
            self._seen[real] = self.add(file, read_bytes(path, file))
        if other := self._seen[real].not_a_test:
            if is_named:
                raise BadInput(Diagnostic(f"is not a test file: {other.why}", file, 1))
            if is_new and not other.is_plain:
                self.reading.warnings.append(f"{file}: is not read as tests: {other.why}")

    def add(self, file: str, content: bytes) -> Translation:
        flow = default_flow(file, self.root, self.places)
        translation = translate(file, content, flow, self.follow_ups)
        self.reading.problems += translation.problems
        self.reading.warnings += translation.warnings
        for number, entry in enumerate(translation.entries, 1):
            try:
                self.reading.add_entry(entry, flow, f"case {number}")
            except BadInput as error:
                self.reading.problems += error.diagnostics
        if translation.not_a_test is None:
            self.translations.append(translation)
        return translation


def _load(loader: Loader, extra: Sequence[Path]) -> Corpus:
    with _collector_paused():
        for place in loader.places:
            # With path arguments, a project needs no folder of its own under the default name.
            if os.path.lexists(loader.root / place) or not extra or place != "scenarios":
                fix = "Create it, or correct its path in the config file."
                loader.read(loader.root / place, fix)
        configured = len(loader.translations)
        for path in extra:
            loader.read(Path(os.path.abspath(path)))
    reading = loader.reading
    reading.problems.raise_any()
    files = tuple(translation.file for translation in loader.translations)
    outside = frozenset(files[configured:])
    return Corpus(tuple(reading.scenarios), files, tuple(dict.fromkeys(reading.warnings)), outside)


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
