"""A judge's or a customer's model call, whose faults are kept apart from the bot's."""

from orchestrator.corpus.cast import Part
from orchestrator.gateway.dialogue import Completion, Prompt
from orchestrator.gateway.gateway import Gateway
from orchestrator.gateway.tab import CallFailed, Fault, Tab
from orchestrator.transcript import Finding

_WHO = {"judge": "the judge", "customer": "the simulated customer"}


class Unanswered(Exception):
    def __init__(self, fault: Fault, part: Part, turn: int) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self._who = _WHO[part]
        self._turn = turn

    def finding(self, check: str) -> Finding:
        if self.fault.kind == "unrecorded":
            message = f"{self._who} needs a paid call in turn {self._turn}"
            return Finding(check, "not_run", message, self._turn)
        if self.fault.kind == "cap":
            return Finding(check, "not_run", self.fault.message, self._turn)
        message = f"{self._who}'s model call failed: {self.fault.message}"
        return Finding(check, "errored", message, self._turn)


async def consult(gateway: Gateway, tab: Tab, part: Part, turn: int, prompt: Prompt) -> Completion:
    """Raises Unanswered, and leaves no fault on the tab."""
    bots_turn, tab.turn = tab.turn, turn
    try:
        return await gateway.complete(prompt, tab, part)
    except CallFailed as failure:
        if failure.fault in tab.faults:
            tab.faults.remove(failure.fault)
        raise Unanswered(failure.fault, part, turn) from None
    finally:
        tab.turn = bots_turn
