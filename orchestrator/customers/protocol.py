"""What the conversation loop needs of a customer."""

from collections.abc import Sequence
from typing import Protocol

from orchestrator.corpus.scenario import Step
from orchestrator.transcript import Turn


class CustomerError(Exception):
    """The customer's own fault, which says nothing about the bot."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said


class Customer(Protocol):
    async def speak(self, turns: Sequence[Turn]) -> Step | None:
        """The next message, given the turns so far; None when there is no more to say."""
