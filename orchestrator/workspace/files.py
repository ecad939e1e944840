"""The bot's files: its prompts, for estimates, and a version that changes when any of it does."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from orchestrator.bots.describe import BotFacts
from orchestrator.config.project import Project
from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.core.files import blob_hash, relative_name, source_files
from orchestrator.core.git import Repository
from orchestrator.core.serialization import fields_of, fingerprint
from orchestrator.corpus.scenario import Corpus
from orchestrator.history.run_folder import is_part_of_a_run
from orchestrator.planning.counting import FlowPrompt
from orchestrator.planning.ownership import SOURCES, Ownership, Patterns
from orchestrator.workspace.hidden import hidden_inputs

_PROMPTS = Patterns(
    ["*.md", "*.txt", "*.prompt", "*.j2", "*.jinja", "*.jinja2", "!README*", "!requirements*"]
)


class ProjectFiles:
    """A project's files, with the prompts and the version that are worked out from them."""

    def __init__(
        self, project: Project, corpus: Corpus, bot: BotFacts, repository: Repository | None
    ) -> None:
        self._project = project
        self._corpus = corpus
        self._bot = bot
        self._repository = repository
        self._root = project.root.resolve()

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self._project.settings, self._bot.files, self._project.file.name)

    @cached_property
    def names(self) -> Mapping[str, str | None]:
        """Every file, relative to the project, with git's hash of it where that is current."""
        if self._repository is None:
            return {relative_name(path, self._root): None for path in source_files(self._root)}
        files: dict[str, str | None] = {**self._tracked}
        files.update(dict.fromkeys(self._repository.unstaged()))
        files.update(dict.fromkeys(self._repository.untracked()))
        return {self._from_top(name): blob for name, blob in files.items()}

    def is_input(self, name: str) -> bool:
        """Whether the bot may depend on this path, given from the project's folder.

        False for what `ignore_paths` lists, scenario files, our own files and the bot's outputs.
        """
        if name in self._corpus.files or self.ownership.is_ignored(name):
            return False
        return not is_part_of_a_run(self._root / name)

    @cached_property
    def bot_version(self) -> str:
        """A fingerprint of the bot's files, settings and hidden inputs."""
        visible = self.visible_version
        return fingerprint([visible, self.hidden]) if self.hidden else visible

    @cached_property
    def hidden(self) -> Mapping[str, str]:
        """The hash of each input whose changes git's diff does not show, by its name."""
        found = hidden_inputs(self._project, self.ownership, self._repository)
        return {name: content for name, content in found.items() if name not in self._corpus.files}

    @cached_property
    def visible_version(self) -> str:
        """The version without hidden inputs, which is what runs of older releases stored."""
        settings = self._project.settings
        parts = [settings.bot, settings.models, settings.catalog, self._bot.mocks_tools]
        if self._project.draft_prompt is not None:
            parts.append(self._project.draft_prompt)
        return fingerprint([self.source_version, *parts])

    @cached_property
    def source_version(self) -> str:
        """A fingerprint of the bot's files alone. Committing them does not change it."""
        tracked = set(map(self._from_top, self._tracked))
        not_bot = {*self._corpus.files, self._project.file.name}
        hashes = {}
        for name, blob in {**dict.fromkeys(self._bot.files), **self.names}.items():
            if name in not_bot or self.ownership.is_ignored(name):
                continue
            if name not in tracked and is_part_of_a_run(self._root / name):
                continue
            is_bot = name in tracked or name in SOURCES or self.ownership.is_owned(name)
            if is_bot and (content := blob or blob_hash(self._root / name)):
                hashes[name] = content
        return fingerprint(hashes)

    @cached_property
    def prompts(self) -> Mapping[str, FlowPrompt]:
        """Each flow's prompt and tools, as far as the settings and files reveal them."""
        flows = {scenario.flow for scenario in self._corpus.scenarios}
        if self._bot.system is not None:
            tools = tuple(_as_function(fields_of(tool)) for tool in self._bot.tools)
            return dict.fromkeys(flows, FlowPrompt(self._bot.system, tools))
        hints = self._project.settings.bot.estimate
        tools = self._hinted_tools(hints.tools) if hints.tools else ()
        settings = self._project.settings
        has_patterns = settings.shared_paths or settings.flows
        texts = sorted(name for name in self.names if name in _PROMPTS) if has_patterns else []
        shared = list(hints.prompt) or [n for n in texts if self.ownership.is_shared(n)]
        owners = {name: self.ownership.flows_of(name) for name in texts if name not in shared}
        content = {name: self._read(name, "prompt") for name in hints.prompt}

        def prompt_of(flow: str) -> FlowPrompt:
            files = (*shared, *(name for name, flows in owners.items() if flow in flows))
            for name in files:
                if name not in content and (self._root / name).is_file():
                    content[name] = self._read(name, "prompt")
            return FlowPrompt("\n\n".join(content[n] for n in files if n in content), tools)

        return {flow: prompt_of(flow) for flow in flows}

    @cached_property
    def _tracked(self) -> Mapping[str, str]:
        return self._repository.staged_blobs() if self._repository else {}

    def _from_top(self, name: str) -> str:
        """A name relative to the repository, made relative to the project."""
        if self._repository is None or self._repository.top == self._root:
            return name
        return relative_name(self._repository.top / name, self._root)

    def _read(self, name: str, key: str) -> str:
        try:
            text = (self._root / name).read_bytes().decode("utf-8-sig", errors="replace")
        except OSError as error:
            fix = (
                f"Correct bot.estimate.{key}; its paths are relative to {self._project.file.name}."
            )
            raise BadInput(Diagnostic(error.strerror or "unreadable", name, fix=fix)) from None
        return text.replace("\r\n", "\n")

    def _hinted_tools(self, name: str) -> tuple[Mapping[str, Any], ...]:
        """The tool definitions in the file that `bot.estimate.tools` names."""
        fix = "bot.estimate.tools names a JSON file of tool definitions, as the bot sends them."
        try:
            tools = json.loads(self._read(name, "tools"))
        except json.JSONDecodeError as error:
            raise BadInput(Diagnostic(error.msg, name, error.lineno, fix)) from None
        tools = list(tools.values()) if isinstance(tools, dict) else tools
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise BadInput(Diagnostic("this is not a list of tools", name, fix=fix))
        return tuple(tool if "function" in tool else _as_function(tool) for tool in tools)


def _as_function(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    return {"type": "function", "function": dict(tool)}
