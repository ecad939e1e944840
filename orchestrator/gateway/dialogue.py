"""A model call made by our own code (the chat bot, a judge, a customer), in no vendor's shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema


@dataclass(frozen=True, slots=True)
class ToolRequest:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, which may not parse
    echo: Mapping[str, Any] | None = None  # what the provider wants sent back with it


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    tool_requests: tuple[ToolRequest, ...] = ()  # of an assistant message
    answers: ToolRequest | None = None  # of a tool message


@dataclass(frozen=True, slots=True)
class Prompt:
    model: str  # provider:model
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None  # left out where the model refuses one
    max_output: int | None = None


@dataclass(frozen=True, slots=True)
class Completion:
    message: Message
    cut_off: bool = False  # it ended at the output limit
