"""What an editor's form would do to a file, worked out without writing anything."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from aiohttp import web

from orchestrator.config.loading import BUDGET
from orchestrator.config.project import Project
from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.core.files import relative_name
from orchestrator.corpus.formats.fluxloop import inputs_in
from orchestrator.corpus.formats.others import tool_of
from orchestrator.corpus.formats.translation import is_agentforce
from orchestrator.corpus.loading import read_scenarios
from orchestrator.corpus.scenario import Corpus, Scenario
from orchestrator.documents.text import decode, read_bytes
from orchestrator.documents.tree import Problems
from orchestrator.documents.yaml_editor import with_item, with_text
from orchestrator.documents.yaml_reader import read_yaml
from orchestrator.documents.yaml_writer import write_yaml
from orchestrator.features.authoring.draft import DEFAULT_FLOW, Draft, non_empty
from orchestrator.features.authoring.saving import context_of, place_for, validate_draft
from orchestrator.features.ui.card import Card, edited
from orchestrator.features.ui.routing import Form
from orchestrator.features.ui.site import Site, scenario_paths


@dataclass(frozen=True, slots=True)
class Edit:
    """An editor's changes to a file. The result is known to load."""

    file: str
    old: bytes | None  # None for a new file
    new: Callable[[], bytes] | None  # None if nothing changed; only saving needs to wait for it
    scenarios: tuple[Scenario, ...] | None = None  # all of the file's; None for the prompt
    subject: Scenario | None = None  # the card's own
    # Of what the editor shows, as it is on disk. If the form has another, there is a conflict.
    version: str = ""


def edit_of(site: Site, project: Project, form: Form) -> Edit:
    """Raises BadInput if the result would not load."""
    kind = form.get("editor")
    if kind in ("card", "new"):
        return (_card_edit if kind == "card" else _new_card)(site, project, form)
    is_prompt = kind == "prompt"
    file = prompt_file(project) if is_prompt else form.get("file", "")
    old = read_bytes(project.root / file, file) if is_prompt else _editable(project, file)
    new = with_text(old, file, form.get("text", ""), site.shown)
    scenarios = None if is_prompt else read_scenarios(project, file, new)
    return Edit(file, old, None if new == old else lambda: new, scenarios, version=version_of(old))


def _card_edit(site: Site, project: Project, form: Form) -> Edit:
    file = form.get("file", "")
    old = _editable(project, file)
    scenarios, entries = site.read(project, file, old)
    index = index_of(form.get("id", ""), scenarios, file)
    entry, saved = entries[index], scenarios[index]
    now, was = Card.of_form(form), Card.of_json(form["was"])
    if not now.name:
        raise BadInput("Give the card a name.")
    if was.messages and not now.messages:
        raise BadInput("Write at least one message from the customer.")
    item = edited(entry, was, now, site.shown)
    try:
        [alone] = read_scenarios(project, file, write_yaml([{"name": saved.name, **item}]).encode())
    except BadInput as error:  # a card has no lines to point at
        raise BadInput(*(replace(d, file=None, line=None) for d in error.diagnostics)) from None
    subject, others = replace(alone, line=saved.line), (*scenarios[:index], *scenarios[index + 1 :])
    _check_is_free(subject.id, (other.id for other in others))
    new = partial(with_item, old, file, index, item) if item != entry else None
    scenarios = (*others[:index], subject, *others[index:])
    return Edit(file, old, new, scenarios, subject, version_of(entry))


def _check_is_free(id: str, taken: Iterable[str]) -> None:
    if id in taken:
        raise BadInput(Diagnostic(f"There is already a card {id}.", fix="Rename this one."))


def _new_card(site: Site, project: Project, form: Form) -> Edit:
    card = Card.of_form(form)
    if not card.messages:
        raise BadInput("Write at least one message from the customer.")
    flow = form.get("flow", "").strip() or DEFAULT_FLOW
    draft = Draft(tuple(card.messages), card.name, flow, setting_of(form), card.expect)
    wanted, corpus = validate_draft(project, draft), site.workspace().corpus
    _check_is_free(wanted.id, corpus.by_id)
    file, old, new = place_for(project, corpus, draft, wanted)
    scenarios = read_scenarios(project, file, new)
    return Edit(file, old, lambda: new, scenarios, scenarios[-1])


def setting_of(form: Form) -> dict[str, Any]:
    """The page, the intent and the context that a form gives, as a scenario's keys."""
    pairs = [line.strip() for line in form.get("context", "").split("\n") if line.strip()]
    if wrong := next((pair for pair in pairs if "=" not in pair[1:]), None):
        fix = "Write one to a line, such as language=es."
        raise BadInput(Diagnostic(f"The context {wrong!r} is not KEY=VALUE.", fix=fix))
    context = context_of(["=".join(map(str.strip, pair.split("=", 1))) for pair in pairs])
    words = {key: form.get(key, "").strip() for key in ("page", "intent")}
    return non_empty({**words, "context": context})


def corpus_with(corpus: Corpus, edit: Edit) -> Corpus:
    """The corpus as it would be after the edit. Raises BadInput if two ids would be the same."""
    if edit.scenarios is None:
        return corpus
    for scenario in edit.scenarios:
        if (other := corpus.by_id.get(scenario.id)) and other.file != edit.file:
            problem = f"there is already a scenario {other.id}, at {other.file}:{other.line}"
            raise BadInput(Diagnostic(problem, edit.file, scenario.line, "Rename one of them."))
    files = tuple(dict.fromkeys((*corpus.files, edit.file)))
    order = {file: n for n, file in enumerate(files)}
    both = [*(s for s in corpus.scenarios if s.file != edit.file), *edit.scenarios]
    return replace(corpus, scenarios=tuple(sorted(both, key=lambda s: order[s.file])), files=files)


def index_of(id: str, scenarios: Sequence[Scenario], file: str) -> int:
    ids = [scenario.id for scenario in scenarios]
    if id not in ids:
        fix = "It was renamed or removed meanwhile. Copy what you need from this page to a card."
        raise BadInput(Diagnostic(f"no longer has the scenario {id}", file, fix=fix))
    return ids.index(id)


def version_of(shown: bytes | Mapping[str, Any]) -> str:
    content = shown if isinstance(shown, bytes) else write_yaml(shown).encode()
    return hashlib.sha256(content).hexdigest()


def scenario_file(project: Project, file: str) -> bytes:
    """A file's content. Only the project's scenario files can be asked for."""
    names = {relative_name(path, project.root) for path in scenario_paths(project)}
    if file not in names - {project.file.name, BUDGET}:
        raise web.HTTPNotFound(reason="There is no such scenario file")
    return read_bytes(project.root / file, file)


def prompt_file(project: Project) -> str:
    if project.settings.bot.chat is None:
        raise web.HTTPNotFound(reason="This bot keeps its prompt in its own code")
    return project.settings.bot.chat.system


@lru_cache(1)
def is_foreign(file: str, content: bytes) -> bool:
    """Whether the file is anything but our own YAML. Another tool may still need to read it."""
    if not file.lower().endswith((".yaml", ".yml")) or decode(content, file).lstrip()[:1] == "<":
        return True
    with suppress(BadInput):  # broken YAML is what the code view is for
        documents = read_yaml(content, file, Problems())
        return any(is_agentforce(d) or inputs_in(d) or tool_of(d.value) for d in documents)
    return False


def _editable(project: Project, file: str) -> bytes:
    content = scenario_file(project, file)
    if is_foreign(file, content):
        raise BadInput(Diagnostic("is in another format, so it is read-only here", file))
    return content
