"""The APIs that a stand-in answers, and the way from a request to its function and back."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from orchestrator.core.lenient_json import packed, unpacked
from orchestrator.providers.stand_in.chat import ChatTranslator, Json
from orchestrator.providers.stand_in.messages import MessagesTranslator
from orchestrator.providers.stand_in.responses import ResponsesTranslator


class ApiAdapter(Protocol):
    """Translates between one provider API and the Chat shapes that the function uses."""

    def as_chat(self, request: Json) -> Json:
        """Raises ValueError for a request that cannot be answered."""

    def reply(self, answer: Any, request: Json, model: str) -> Json:
        """Raises ValueError for an answer that is not one. `model` is provider:model."""

    def stream(self, reply: Json) -> bytes: ...


class StandInApis:
    """One stand-in's translators, with the responses that it has stored."""

    def __init__(self) -> None:
        self.responses = ResponsesTranslator()
        self._translators: dict[str, ApiAdapter] = {
            "/chat/completions": ChatTranslator(),
            "/responses": self.responses,
            "/messages": MessagesTranslator(),
        }

    def __str__(self) -> str:
        return "Chat Completions, Responses and Anthropic Messages"

    def at(self, path: str) -> ApiAdapter | None:
        for ending, translator in self._translators.items():
            if path.rstrip("/").endswith(ending):
                return translator
        return None

    async def answer(
        self,
        translator: ApiAdapter,
        body: bytes,
        provider: str,
        function: Callable[[Json], Awaitable[Any]],
    ) -> tuple[str, bytes]:
        """The content type and the body of the reply. Raises whatever the function does."""
        request = json.loads(body)
        # A copy, as the function may change what it is given.
        answer = await function(unpacked(packed(translator.as_chat(request))))
        reply = translator.reply(answer, request, f"{provider}:{request.get('model')}")
        if request.get("stream"):
            return "text/event-stream", translator.stream(reply)
        return "application/json", json.dumps(reply).encode()
