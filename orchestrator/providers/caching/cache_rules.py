"""What the gateway needs to know of one API's prompt cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.core.lenient_json import Json, text

BYTES_PER_TOKEN = 4  # of ordinary prose. No hold or bill rests on it.


@dataclass(frozen=True, slots=True)
class CacheUse:
    """What later requests will have in common with this one."""

    one_off: bool = False  # nothing, so a cache write would only be surcharged
    # How many characters of the system prompt every conversation shares. None: all of them.
    shared: int | None = None
    steady: bool = True  # the system prompt stays the same within a conversation


@dataclass(frozen=True, slots=True)
class Prefix:
    """A request from its start to the end of one of its blocks."""

    digest: str
    share: float  # of the whole request, by size
    is_marked: bool


class CacheRules:
    """The rules of one API's prompt cache. `model` is always the one behind any deployment."""

    needs_marks = False  # nothing is cached without them
    lifetime = 300.0  # the seconds for which an unused entry can be counted on

    def least_tokens(self, model: str) -> int:
        """The shortest prefix that is cached."""
        return 1024

    def takes_marks(self, model: str) -> bool:
        """False if no request to this model is ever marked."""
        return True

    def system(self, body: Json) -> str:
        """The text of the system prompt, which `CacheUse.shared` counts in."""
        return ""

    def marked(self, body: Json, model: str, use: CacheUse) -> Json:
        """The request with the marks that it lacks. It asks the model for exactly the same."""
        return body

    def opening(self, body: Json, model: str) -> str | None:
        """A digest of the tools and instructions, if they are long and would be cached."""
        return None

    def prefixes(self, body: Json, model: str) -> Sequence[Prefix]:
        """Every prefix that could be read from the cache, shortest first. For `needs_marks`."""
        return ()


def split_shared(parts: list[dict[str, Any]], shared: int | None, *, may_cut: bool) -> int:
    """Counts the system prompt's leading parts that are shared, after cutting one in two if needed.

    A provider refuses a blank part, so none is made.
    """
    if shared is None:
        return len(parts)
    for at, part in enumerate(parts):
        words = text(part.get("text"))
        if shared < len(words):
            if not (may_cut and words[:shared].strip() and words[shared:].strip()):
                return at
            parts[at : at + 1] = [
                {"type": part.get("type"), "text": words[:shared]},
                {**part, "text": words[shared:]},
            ]
            return at + 1
        shared -= len(words)
    return len(parts)
