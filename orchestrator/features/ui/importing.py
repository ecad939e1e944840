"""Imports a file in another tool's format, without editing the config."""

import os
from typing import Literal

from aiohttp import web

from orchestrator.config.fluxloop import FluxLoopSettings
from orchestrator.config.project import Project
from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.features.authoring.saving import is_foreign
from orchestrator.features.ui import edits
from orchestrator.features.ui.routing import Form
from orchestrator.features.ui.site import Site, go_to, url

_ORIGINAL = ".imported"  # no file with this ending is read as scenarios


def import_kind(project: Project, file: str) -> Literal["copy", "in_place"] | None:
    """How a file can be imported. None if the config would have to change.

    One that the config names must keep its name, so that name must suit our YAML. A config that
    is FluxLoop's own names a file that FluxLoop still reads.
    """
    places = {os.path.normpath(project.root / place) for place in project.settings.scenarios}
    if os.path.normpath(project.root / file) not in places:
        return "copy"
    is_yaml = file.lower().endswith((".yaml", ".yml"))
    return "in_place" if is_yaml and not isinstance(project.settings, FluxLoopSettings) else None


def import_file(site: Site, form: Form) -> web.Response:
    """Writes the file as our YAML, and renames the original so that only one is read."""
    from orchestrator.features.authoring.importing import import_paths

    project, file = site.project(), form.get("file", "")
    source, original = project.root / file, project.root / f"{file}{_ORIGINAL}"
    with site.saving:
        content, kind = edits.scenario_file(project, file), import_kind(project, file)
        if not (is_foreign(file, content) and kind):
            raise BadInput(Diagnostic("cannot be imported from here", file))
        if os.path.lexists(original):
            raise BadInput(Diagnostic("already exists", file + _ORIGINAL, fix="Move it away."))
        # A hidden file is not read as scenarios while it waits to take the original's name.
        hidden = source.with_name(f".{source.name}") if kind == "in_place" else None
        [imported] = import_paths([source], site.config, hidden, force=False)
        try:
            source.rename(original)
        except OSError:
            (project.root / imported.file).unlink()
            raise
        if hidden:
            hidden.rename(source)
    if imported.promptfoo:  # the copy's comments say what could not be converted
        return go_to(url("/code", file=file if hidden else imported.file, saved=1))
    return go_to(url("/card", id=form.get("id") or imported.scenarios[0], saved=1))
