"""The screens that edit: a card, a file's code and the chat bot's prompt."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import unified_diff
from typing import Any, get_args

from aiohttp import web

from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.core.transcript import Outcome
from orchestrator.corpus.role_models import RoleModels
from orchestrator.corpus.scenario import Corpus, Script, Simulation
from orchestrator.documents.text import decode, read_bytes
from orchestrator.features.authoring.saving import write_file
from orchestrator.features.ui import edits
from orchestrator.features.ui.card import Card, has_own_checks, hidden_keys, steps_of
from orchestrator.features.ui.card_list import said_in, summary_of
from orchestrator.features.ui.importing import import_kind
from orchestrator.features.ui.routing import Form
from orchestrator.features.ui.site import Site, go_to, url
from orchestrator.features.ui.turn_preview import nearest_to, turn_change_of
from orchestrator.workspace.workspace import Workspace

_DIFF_LINES = 200


def card(site: Site, form: Form) -> web.Response:
    workspace = site.workspace()
    project, scenario = workspace.project, workspace.corpus.by_id.get(form.get("id", ""))
    if scenario is None:
        raise web.HTTPNotFound(reason="There is no such card")
    content = edits.scenario_file(project, scenario.file)
    foreign = edits.is_foreign(scenario.file, content)
    entry: dict[str, Any]
    if foreign:
        expect = scenario.body.expect if isinstance(scenario.body, Script | Simulation) else None
        checks = expect.model_dump(mode="json", exclude_defaults=True) if expect else {}
        entry = {"messages": said_in(scenario), "expect": checks}
    else:
        scenarios, entries = site.read(project, scenario.file, content)
        entry = entries[edits.index_of(scenario.id, scenarios, scenario.file)]
    return site.page(
        "card.html",
        **_offered(workspace),
        scenario=scenario,
        summary=summary_of(workspace, scenario),
        card=Card.of_entry(entry, scenario.name, site.shown),
        own_checks=[*map(has_own_checks, steps_of(entry))],
        hidden_keys=[] if foreign else hidden_keys(entry),
        version="" if foreign else edits.version_of(entry),
        foreign=foreign,
        import_kind=import_kind(project, scenario.file),
    )


def new_card(site: Site, form: Form, start: Card | None = None) -> web.Response:
    """`form` may give the flow, the page, the intent and the context."""
    return site.page(
        "card.html",
        **_offered(site.workspace()),
        scenario=None,
        card=start or Card(messages=[""], origins=[-1]),
        own_checks=[],
        foreign=False,
        given=form,
    )


def _offered(workspace: Workspace) -> dict[str, Any]:
    """What a card offers: the flows, the outcomes, and the tools and widgets that the bot has."""
    bodies = (scenario.body for scenario in workspace.corpus.scenarios)
    checks = [e for b in bodies if isinstance(b, Script | Simulation) for e in b.expectations]
    tools = {*workspace.known_tools, *(tool.name for expect in checks for tool in expect.tools)}
    shown = workspace.history.widgets
    flows = {*workspace.project.settings.flows, *(s.flow for s in workspace.corpus.scenarios)}
    return {
        "workspace": workspace,
        "flows": sorted(flows),
        "outcomes": get_args(Outcome),
        "tools": sorted(tools),
        "widgets": sorted({*shown, *(widget for expect in checks for widget in expect.widget)}),
    }


def code(site: Site, form: Form) -> web.Response:
    project, file = site.project(), form.get("file", "")
    content = edits.scenario_file(project, file)
    return site.page(
        "code.html",
        editor="code",
        file=file,
        text=decode(content, file),
        version=edits.version_of(content),
        foreign=edits.is_foreign(file, content),
        import_kind=import_kind(project, file),
    )


def prompt(site: Site, form: Form) -> web.Response:
    workspace = site.workspace()
    project, scenarios = workspace.project, workspace.corpus.scenarios
    file = edits.prompt_file(project)
    choices = [(f"flow:{flow}", f"All of {flow}") for flow in sorted({s.flow for s in scenarios})]
    choices += [(f"card:{s.id}", s.id) for s in scenarios if s.turns]
    content = read_bytes(project.root / file, file)
    return site.page(
        "code.html",
        editor="prompt",
        file=file,
        text=decode(content, file),
        version=edits.version_of(content),
        foreign=False,
        choices=choices,
    )


def preview(site: Site, form: Form) -> web.Response:
    """What the form's edit would do: its errors, or its turns and the nearest scenario."""
    project, before = site.project(), _corpus_if_it_loads(site)
    if form.get("editor") == "new" and not Card.of_form(form).messages:
        turn_change = before and turn_change_of(project, before, before)
        return site.page(
            "preview.html", edit=None, turn_change=turn_change, nearest=None, absent=[]
        )
    edit = edits.edit_of(site, project, form)
    if edit.new and b"&" in (edit.old or b""):
        edit.new()  # raises if the card shares the edited part, which is best known before saving
    turn_change = nearest = None
    if before and edit.scenarios is not None:
        turn_change = turn_change_of(project, before, edits.corpus_with(before, edit))
        if edit.subject and form["editor"] == "new":
            nearest = nearest_to(edit.subject, before)
    roles = RoleModels(project)
    wanted = roles.wanted(edit.subject.body) if edit.subject else []
    absent = [roles.absence(role) for role in wanted if roles.model(role) is None]
    return site.page(
        "preview.html", edit=edit, turn_change=turn_change, nearest=nearest, absent=absent
    )


def save(site: Site, form: Form) -> web.Response:
    with site.saving:
        project, corpus = site.project(), _corpus_if_it_loads(site)
        edit = edits.edit_of(site, project, form)
        if corpus:
            edits.corpus_with(corpus, edit)
        if edit.new and (new := edit.new()) != edit.old:
            if edit.version not in (form.get("version", ""), form.get("overwrite")):
                return site.page("conflict.html", 409, edit=edit, diff=_diff(edit, new))
            path = project.root / edit.file
            if (read_bytes(path, edit.file) if path.exists() else None) != edit.old:
                raise BadInput(Diagnostic("changed just now", edit.file, fix="Save again."))
            write_file(project, edit.file, new)
    if edit.subject:
        return go_to(url("/card", id=edit.subject.id, saved=1))
    if edit.scenarios is None:
        return go_to(url("/prompt", saved=1))
    return go_to(url("/code", file=edit.file, saved=1))


def _corpus_if_it_loads(site: Site) -> Corpus | None:
    """The code view must work while a file is broken, since that is where it is mended."""
    with suppress(BadInput):
        return site.workspace().corpus
    return None


def _diff(edit: edits.Edit, saved: bytes) -> Iterable[str]:
    old, new = (decode(content or b"", edit.file).split("\n") for content in (edit.old, saved))
    lines = list(unified_diff(old, new, lineterm="", n=4 if edit.subject else 2))[3:]
    return ["…" if line.startswith("@@") else line for line in lines[:_DIFF_LINES]]
