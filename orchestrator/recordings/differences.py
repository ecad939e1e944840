"""How two requests differ, as typed values whose words point at a file to look in."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Literal

from orchestrator.core.hunks import Hunk, hunks_of
from orchestrator.core.lenient_json import mapping, packed, text, unpacked

_ENVELOPE = {
    "source": "the provider's address, or its stand-in's code",
    "path": "the request's path",
    "query": "the request's query",
    "headers": "a version or beta header",
}
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_MESSAGE_FIELDS = ("messages", "contents", "input")
_SYSTEM_ROLES = ("system", "developer")
_TOOL_RESULTS = (
    "tool_result",
    "function_call_output",
    "functionResponse",
    "function_response",
    "toolResult",
)
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_TOOL_FIELDS = ("tools", "toolConfig")
# The body's fields that have words of their own. Any other is reported by its name.
_DESCRIBED_FIELDS = ("model", *_TOOL_FIELDS, *_SYSTEM_FIELDS, *_MESSAGE_FIELDS)
_HISTORY_FIELDS = ("previous_response_id", "conversation")
# Settings that decide a reply's form, so that the bot could not read an older one.
_FORMAT_SETTINGS = (
    _ENVELOPE["path"],
    _ENVELOPE["query"],
    "stream",
    "response_format",
    "text",
    "output_config",
    "output_format",
    "n",
)

# settings: a sampling option, the provider's address, a header. instructions: the system prompt.
# tool: a tool's definition. conversation: a user's message, an earlier reply or a tool's result.
DifferenceKind = Literal["model", "settings", "instructions", "tool", "conversation"]


@dataclass(frozen=True, slots=True)
class Difference:
    """One part of a request that is not as it was recorded."""

    kind: DifferenceKind
    subject: str  # the part, such as "system prompt", "tool result 2" or "temperature"
    line: int | None = None  # the first line of its text that differs
    change: Literal["added", "removed", "changed"] | None = None  # of a tool
    was: str | None = None  # its earlier value, where that is short
    tool: str | None = field(default=None, compare=False)  # whose definition or result it is
    hunks: tuple[Hunk, ...] = field(default=(), compare=False)
    old_text: str = field(default="", compare=False, repr=False)

    @property
    def edited(self) -> Hunk | None:
        """The first edit to the text of a prompt or of a tool's definition."""
        is_text = self.kind == "instructions" or self.change == "changed"
        return self.hunks[0] if is_text and self.hunks else None

    @property
    def keeps_reply_usable(self) -> bool:
        """Whether the recorded reply still answers the question, in a form the bot can read."""
        if self.kind == "conversation":
            return self.subject.startswith(("tool result", "assistant message", "model message"))
        return self.subject not in _FORMAT_SETTINGS

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else None
        was = None if self.was is None else f"which was {self.was}"
        return ", ".join([self.subject, *filter(None, (line, self.change, was))])


@dataclass(frozen=True, slots=True)
class Nearest:
    """The recorded request that is most like another."""

    key: str
    differences: tuple[Difference, ...]


def nearest_of(
    recorded: Mapping[str, Mapping[str, Any] | None], request: Mapping[str, Any]
) -> Nearest | None:
    """Of these requests by key, the one that differs in the fewest words. The first wins a tie."""
    known = {key: old for key, old in recorded.items() if old}
    if not known:
        return None
    parts = _parts(request)

    def distance(key: str) -> tuple[int, bool]:
        old = _parts(known[key])
        surplus: Counter[str] = Counter()
        for part in (old - parts).elements():
            surplus.update(_words(part))
        for part in (parts - old).elements():
            surplus.subtract(_words(part))
        return sum(map(abs, surplus.values())), known[key] != request

    key = min(known, key=distance) if len(known) > 1 else next(iter(known))
    return Nearest(key, tuple(differences(known[key], request)))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Difference]:
    """Every difference between two requests' identities, the likeliest cause first."""
    was, now = mapping(old.get("body")), mapping(new.get("body"))
    if was.get("model") != now.get("model"):
        hunks = _values(was.get("model"), now.get("model"))
        yield Difference("model", "model", was=str(was.get("model")), hunks=hunks)
    for part, words in _ENVELOPE.items():
        if old.get(part) != new.get(part):
            yield Difference("settings", words, hunks=_values(old.get(part), new.get(part)))
    changed = [name for name in sorted({*was, *now}) if _differ(was.get(name), now.get(name))]
    for name in changed:
        if name in _SYSTEM_FIELDS:
            yield _text_difference("instructions", "system prompt", was.get(name), now.get(name))
    for name in changed:
        if name in _MESSAGE_FIELDS:
            yield from _message_differences(_listed(was.get(name)), _listed(now.get(name)))
    for name in changed:
        if name in _TOOL_FIELDS:
            yield from _tool_differences(was.get(name), now.get(name))
    for name in changed:
        if name not in _DESCRIBED_FIELDS:
            kind: DifferenceKind = "conversation" if name in _HISTORY_FIELDS else "settings"
            yield Difference(kind, name, hunks=_values(was.get(name), now.get(name)))


def prompts_in(request: Mapping[str, Any]) -> set[str]:
    """The text of each system prompt in a request's identity."""
    body = mapping(request.get("body"))
    messages = (message for name in _MESSAGE_FIELDS for message in _listed(body.get(name)))
    prompts = filter(_is_prompt, messages)
    return set(map(_text_of, (*map(body.get, _SYSTEM_FIELDS), *prompts))) - {""}


def _message_differences(old: list[Any], new: list[Any]) -> Iterator[Difference]:
    """Prompts are compared apart from the rest, so that adding one does not shift the others."""
    prompts = (filter(_is_prompt, each) for each in (old, new))
    for number, (was, now) in enumerate(zip_longest(*prompts), 1):
        if _differ(was, now):
            subject = "system prompt" if number == 1 else f"system prompt {number}"
            yield _text_difference("instructions", subject, was, now)
    before, after = ([m for m in each if not _is_prompt(m)] for each in (old, new))
    counts: Counter[str] = Counter()
    for was, now in zip(before, after, strict=False):
        label = _label(now)
        counts[label] += 1
        if _differ(was, now):
            tool = _tool_behind(was, now, new) if label == "tool result" else None
            yield _text_difference("conversation", f"{label} {counts[label]}", was, now, tool)
    if len(before) != len(after):
        yield Difference("conversation", "the number of messages", was=str(len(old)))
    elif sorted(map(packed, old)) == sorted(map(packed, new)):
        yield Difference("settings", "the order of the messages")


def _text_difference(
    kind: DifferenceKind, subject: str, old: Any, new: Any, tool: str | None = None
) -> Difference:
    hunks = hunks_of(_text_of(old), _text_of(new))
    if not hunks and kind == "conversation":
        hunks = _values(old, new)
    return Difference(
        kind, subject, _line(old, new), tool=tool, hunks=hunks, old_text=_text_of(old)
    )


def _values(old: Any, new: Any) -> tuple[Hunk, ...]:
    return (Hunk("", (json.dumps(old),), (json.dumps(new),)),)


def _tool_behind(old: Any, new: Any, messages: list[Any]) -> str | None:
    """The name of the tool whose result differs in this message, if the request shows it."""
    names = {
        _call_id(each): name
        for each in _objects(messages)
        if _call_id(each)
        and (name := each.get("name") or mapping(each.get("function")).get("name"))
    }
    unchanged = set(map(packed, _objects(old)))
    for each in _objects(new):
        is_call = _call_id(each) or "response" in each
        if (
            is_call
            and packed(each) not in unchanged
            and (name := names.get(_call_id(each)) or each.get("name"))
        ):
            return text(name)
    return None


def _call_id(fields: Mapping[str, Any]) -> str:
    return text(next(filter(None, map(fields.get, _CALL_IDS)), ""))


def _objects(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


def _is_prompt(message: Any) -> bool:
    return mapping(message).get("role") in _SYSTEM_ROLES and _label(message) == "system prompt"


def _label(message: Any) -> str:
    """What to call a message: "system prompt", "tool result", "user message" and so on."""
    fields = mapping(message)
    role = text(fields.get("role"))
    parts = map(mapping, (fields, *_listed(fields.get("content") or fields.get("parts"))))
    if role == "tool" or any(
        part.get("type") in _TOOL_RESULTS or part.keys() & _TOOL_RESULTS for part in parts
    ):
        return "tool result"
    return "system prompt" if role in _SYSTEM_ROLES else f"{role or 'input'} message"


def _tool_differences(old: Any, new: Any) -> list[Difference]:
    before, after = _tools_by_name(old), _tools_by_name(new)
    found = [
        Difference(
            "tool",
            f"tool {name}",
            change="added" if name not in before else "changed" if name in after else "removed",
            tool=name,
            hunks=hunks_of(*("\n".join(_outline(each.get(name))) for each in (before, after))),
        )
        for name in {**after, **before}
        if name and _differ(before.get(name), after.get(name))
    ]
    # Otherwise it is their order, or one that has no name.
    return found or [Difference("tool", "tools")]


def _tools_by_name(tools: Any) -> dict[str, Any]:
    by_name = {}
    for tool in map(mapping, _listed(mapping(tools).get("tools", tools))):
        wrapped = map(tool.get, ("functionDeclarations", "function", "toolSpec"))
        for inner in _listed(next(filter(None, wrapped), tool)):
            by_name[text(mapping(inner).get("name"))] = inner
    return by_name


def _outline(schema: Any, name: str = "") -> Iterator[str]:
    """A tool's definition as lines: its descriptions as they are, and each other value named."""
    for key, value in mapping(schema).items():
        if isinstance(value, Mapping):
            yield from _outline(value, "" if key in ("parameters", "properties") else key)
        elif key == "description":
            yield text(value)
        else:
            yield f"{name} {key} {json.dumps(value, ensure_ascii=False)}"


def _parts(request: Mapping[str, Any]) -> Counter[bytes]:
    """Each message, tool, setting and field's name. Those that two requests share cancel out."""
    body = mapping(request.get("body"))
    items = (item for v in body.values() for item in (v if isinstance(v, list) else [v]))
    return Counter(map(packed, [{**request, "body": list(body)}, *items]))


@lru_cache(maxsize=256)
def _words(part: bytes) -> Counter[str]:
    return Counter(re.findall(r"\w+", json.dumps(unpacked(part), ensure_ascii=False)))


def _line(old: Any, new: Any) -> int | None:
    """The first line at which the texts of two messages differ."""
    pairs = list(zip_longest(_text_of(old).split("\n"), _text_of(new).split("\n")))
    differing = (n for n, (was, now) in enumerate(pairs, 1) if was != now)
    return next(differing, None)


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    if isinstance(value, dict):
        return _text_of(
            next(filter(None, map(value.get, ("content", "parts", "text", "output"))), "")
        )
    return text(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _differ(old: Any, new: Any) -> bool:
    """Compares as JSON, since Python takes 1 for true and ignores the order of keys."""
    return packed(old) != packed(new)
