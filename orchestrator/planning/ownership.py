"""Which part of the project a file belongs to."""

import unicodedata
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from orchestrator.config.settings import Settings

# These cannot change what a bot says.
_NEVER_MATTER = (
    *("/budget.yaml", "/budget.lock", "/coverage.lock", "__pycache__/", "*.pyc", ".DS_Store"),
    # `init` writes these, for editors.
    *(f"/schemas/{name}.schema.json" for name in ("orchestrator", "budget", "scenarios")),
)


def _composed(text: str) -> str:
    # macOS can hand back an accented name in its decomposed form.
    return unicodedata.normalize("NFC", text)


class Patterns:
    """Gitignore patterns, matched against paths relative to the project."""

    def __init__(self, patterns: Iterable[str]) -> None:
        lines = [_composed(p[1:] if p.startswith("./") else p) for p in patterns]
        self._spec = GitIgnoreSpec.from_lines(lines)

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(_composed(path))


class Ownership:
    """Says whether a path belongs to some flows, is shared by all, or is ignored."""

    def __init__(self, settings: Settings, bot_files: Iterable[str] = (), config: str = "") -> None:
        self._config = config
        self._flows = {name: Patterns(flow.paths) for name, flow in settings.flows.items()}
        self._shared = Patterns(settings.shared_paths)
        self._ignored = Patterns(settings.ignore_paths)
        self._never_matter = Patterns(_NEVER_MATTER)
        self._bot_files = set(bot_files)

    def flows_of(self, path: str) -> list[str]:
        return [name for name, patterns in self._flows.items() if path in patterns]

    def is_shared(self, path: str) -> bool:
        return path in self._shared or (path in self._bot_files and not self.flows_of(path))

    def is_owned(self, path: str) -> bool:
        """Whether a flow or the shared paths list it."""
        return self.is_shared(path) or bool(self.flows_of(path))

    def is_ignored(self, path: str) -> bool:
        """Whether a change to it is passed over.

        Being owned wins over `ignore_paths`, so that ignoring `*.md` cannot hide a prompt. Nor can
        it hide the config.
        """
        is_listed = path in self._ignored and path != self._config
        return path in self._never_matter or (is_listed and not self.is_owned(path))
