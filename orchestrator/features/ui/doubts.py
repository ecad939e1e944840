"""What loads, but is probably not what the person who typed it meant."""

from collections.abc import Iterator

from orchestrator.core.errors import did_you_mean
from orchestrator.corpus.scenario import Dialogue, Scenario
from orchestrator.features.ui.sought_words import wordings_in
from orchestrator.workspace.workspace import Workspace


def doubts_about(scenario: Scenario, workspace: Workspace) -> list[str]:
    if not isinstance(scenario.body, Dialogue):
        return []
    doubts = [*_contradictions(scenario.body), *_unknown_tools(scenario, workspace)]
    return list(dict.fromkeys(doubts))


def _contradictions(body: Dialogue) -> Iterator[str]:
    for expect in body.expectations:
        wanted, forbidden = [*expect.contains, *expect.mentions], [*expect.not_contains]
        banned_tools = [*expect.not_tools]
        for wording in wordings_in(
            expect.model_dump(mode="json", by_alias=True, exclude_unset=True)
        ):
            if wording.box == "contains":
                wanted.append(wording.line)
        if body.always:
            forbidden += body.always.not_contains
            banned_tools += body.always.not_tools
        for words in wanted:
            clashes = [each for each in forbidden if each.casefold() in words.casefold()]
            clashes += [each for each in expect.not_mentions if each.casefold() == words.casefold()]
            clashes += [each for each in expect.not_matches if each == words]
            for each in clashes:
                yield f"No reply can pass: it must say “{words}” and must not say “{each}”."
        for tool in expect.tools:
            if tool.name in banned_tools:
                yield f"No reply can pass: it must use {tool.name} and must not use it."


def _unknown_tools(scenario: Scenario, workspace: Workspace) -> Iterator[str]:
    known = set(workspace.known_tools)
    if not known and workspace.project.settings.bot.chat is None:
        # No run has shown the bot's tools, so the other cards are all there is to go by.
        for other in workspace.corpus.scenarios:
            if other.id != scenario.id:
                known.update(tools_named_by(other))
        if not (known or workspace.histories):
            return
        if saved := workspace.corpus.by_id.get(scenario.id):
            known.update(tools_named_by(saved))  # being the only card to use one is no sign
    for name in tools_named_by(scenario):
        if name not in known:
            hint = did_you_mean(name, known) or "Check its spelling."
            yield f"The bot is not known to have a tool called {name}. {hint}"


def tools_named_by(scenario: Scenario) -> Iterator[str]:
    for expect in scenario.body.expectations if isinstance(scenario.body, Dialogue) else ():
        yield from (tool.name for tool in expect.tools)
        yield from expect.not_tools
