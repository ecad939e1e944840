"""Filling a request's `{placeholders}`. Values go in as data, so no message can break the JSON."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.bots.protocol import BotError
from orchestrator.config.placeholders import PLACEHOLDER
from orchestrator.serial import fields_of, to_json
from orchestrator.transcript import Session

# A scenario need not set every key of its context. Any other value that is absent is a mistake.
OPTIONAL = ("session.context.", "session.action_result.")


def sent_session(session: Session) -> dict[str, Any]:
    """For a bot in another process, which keeps its own state."""
    return {name: value for name, value in fields_of(session).items() if name != "state"}


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is one placeholder and no more becomes that value, of whatever type."""
    if isinstance(template, Mapping):
        return {key: fill(part, values) for key, part in template.items()}
    if isinstance(template, list):
        return [fill(part, values) for part in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    return _value(whole["path"], values) if whole else fill_text(template, values)


def fill_text(
    template: str, values: Mapping[str, Any], escape: Callable[[str], str] = lambda text: text
) -> str:
    def text_of(found: re.Match[str]) -> str:
        value = _value(found["path"], values)
        text = value if isinstance(value, str) else "" if value is None else to_json(value)
        # A placeholder that opens a URL is its base, such as the address that setup printed.
        return escape(text) if found.start() else text

    return PLACEHOLDER.sub(text_of, template)


def _value(path: str, values: Mapping[str, Any]) -> Any:
    value: Any = values
    for step in path.split("."):
        if isinstance(value, Mapping) and step in value:
            value = value[step]
        elif path.startswith(OPTIONAL):
            return None
        else:
            raise BotError(f"the placeholder {{{path}}} has no value")
    return value
