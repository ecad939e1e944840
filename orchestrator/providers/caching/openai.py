"""OpenAI's prompt cache, which needs no marks before GPT-5.6.

From that model on, a write is surcharged and is made at the last message alone, so instructions
are shared between conversations only if they are marked.
"""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from orchestrator.core.lenient_json import Json, compact, mappings, objects_in, text
from orchestrator.core.serialization import fingerprint
from orchestrator.providers import models
from orchestrator.providers.caching.cache_rules import (
    BYTES_PER_TOKEN,
    CacheRules,
    CacheUse,
    split_shared,
)
from orchestrator.providers.requests import size_of

_MARK = "prompt_cache_breakpoint"
_OPTIONS = "prompt_cache_options"


@dataclass(frozen=True)
class OpenAICache(CacheRules):
    """Marks for Chat Completions or Responses, which differ only in two names."""

    messages: str  # the field that holds them
    text_part: str  # the type of a part of text

    def takes_marks(self, model: str) -> bool:
        return _is_openais(model) and models.version(model, "gpt") >= (5, 6)

    def system(self, body: Json) -> str:
        parts = (part for each in self._instructions(body) for part in self._parts(each))
        return "".join(text(part.get("text")) for part in parts)

    def marked(self, body: Json, model: str, use: CacheUse) -> Json:
        if not self.takes_marks(model) or body.get(_OPTIONS) or _has_marks(body):
            return body
        if size_of(body) < self.least_tokens(model) * 2:
            return body
        if use.one_off or not use.steady:  # no later call would read a write of the history
            body = {**body, _OPTIONS: {"mode": "explicit"}}
        if use.one_off or not (opening := self._instructions(body)):
            return body
        messages, left, last = list(body[self.messages]), use.shared, None
        for at, message in enumerate(opening):
            parts = self._parts(message)
            size = sum(len(text(part.get("text"))) for part in parts)
            if shared := split_shared(parts, left, may_cut=True):
                last = at, parts, shared - 1
            if left is not None and (left := left - size) <= 0:
                break
        if last is None:
            return body
        at, parts, end = last
        parts[end] = {**parts[end], _MARK: {"mode": "explicit"}}
        messages[at] = {**opening[at], "content": parts}
        return {**body, self.messages: messages}

    def opening(self, body: Json, model: str) -> str | None:
        if not _is_openais(model) or (self.takes_marks(model) and not _has_marks(body)):
            return None
        start = compact([body.get("tools"), body.get("instructions"), self._instructions(body)])
        least = self.least_tokens(model) * BYTES_PER_TOKEN
        # Only its beginning, since a prompt that ends with the customer's name is still shared.
        return fingerprint([model, start[:least]]) if len(start) >= least else None

    def _parts(self, message: Json) -> list[dict[str, Any]]:
        if words := text(content := message.get("content")):
            return [{"type": self.text_part, "text": words}]
        return [dict(part) for part in mappings(content)]

    def _instructions(self, body: Json) -> list[Json]:
        messages = mappings(body.get(self.messages))
        return list(takewhile(lambda each: each.get("role") in ("system", "developer"), messages))


def _is_openais(model: str) -> bool:
    return models.is_openai(model.partition(":")[2].removeprefix("openai/"), "")


def _has_marks(body: Json) -> bool:
    return any(_MARK in part for part in objects_in(body))
