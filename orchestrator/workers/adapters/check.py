"""Calls a function of `expect.check` with the values that its parameters ask for."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from .protocol import Session

VALUES = ("reply", "session", "history", "requests")


class CheckedReply(str):
    """A reply's text, with each of the reply's fields as an attribute."""


def asked_for(function: Any) -> list[str]:
    """The values that a function takes. Raises TypeError if it cannot serve as a check."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it yields, and a check must return or assert")
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            return list(VALUES)
        if name in VALUES and parameter.kind != parameter.VAR_POSITIONAL:
            names.append(name)
        elif parameter.default is parameter.empty:
            raise TypeError(f"it asks for `{name}`, and a check can have {', '.join(VALUES)}")
    inspect.signature(function).bind(**dict.fromkeys(names))
    return names


def failure_of(function: Any, values: dict[str, Any], wait: Callable[[Any], Any]) -> str | None:
    """Why the check failed, or None if it passed. Any other exception is passed on."""
    reply = CheckedReply(values["reply"]["text"])
    vars(reply).update(values["reply"])
    given = {**values, "reply": reply, "session": Session(**values["session"])}
    try:
        returned = wait(function(**{name: given[name] for name in asked_for(function)}))
    except AssertionError as error:
        return str(error) or traceback.extract_tb(error.__traceback__)[-1].line or "assert failed"
    if inspect.isgenerator(returned) or inspect.isawaitable(returned):
        raise TypeError(f"it returned a {type(returned).__name__} that nothing ran")
    # A count of 0, no rows and NumPy's False all mean no.
    return None if returned is None or returned else f"it returned {returned!r}"
