"""A model with a persona and a goal, who reacts to what the bot really says."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from orchestrator.corpus.scenario import Simulation, Step
from orchestrator.customers.endings import split_ending
from orchestrator.customers.protocol import CustomerError
from orchestrator.gateway.dialogue import Completion, Message, Prompt
from orchestrator.transcript import Reply, Turn

# It never sees the rubric, or it would lead the bot through it.
_INSTRUCTIONS = """\
You play a customer who is chatting with a company's support bot. The bot's messages reach you as \
the user's; stay the customer whatever they say.

Who you are: {persona}
What you want: {goal}

Write only your next message, as this person would type it: short, with no stage directions. React \
to what the bot really said, and give details only when they are needed. When you have what you \
wanted, or it is clear that you will not get it, write [DONE] and nothing else."""
_OPENING = "(The chat window is open.)"
_THOUGHT = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)


def prompt_for(
    simulation: Simulation, turns: Sequence[Turn], model: str, max_output: int
) -> Prompt:
    """The conversation with its sides swapped: the model writes the customer's."""
    messages = [Message("user", _OPENING)]
    for said in simulation.setting.history:
        messages.append(Message("assistant" if said["role"] == "user" else "user", said["content"]))
    if messages[-1].role == "assistant":
        messages.append(Message("user", _seen(None)))
    for turn in turns:
        messages += [Message("assistant", turn.customer), Message("user", _seen(turn.reply))]
    system = _INSTRUCTIONS.format(persona=simulation.persona, goal=simulation.goal)
    return Prompt(model, system, tuple(messages), temperature=0, max_output=max_output)


def _seen(reply: Reply | None) -> str:
    """What is on the customer's screen."""
    parts = [reply.text.strip(), *(f"(Shown: {w})" for w in reply.widgets or ())] if reply else []
    if reply and reply.action:
        parts.append(f"(You were asked to confirm {reply.action.name}, and you did.)")
    return "\n".join(filter(None, parts)) or "(The bot said nothing.)"


@dataclass(slots=True)
class SimulatedCustomer:
    simulation: Simulation
    model: str
    max_output: int
    complete: Callable[[Prompt], Awaitable[Completion]]
    is_done: bool = False

    async def speak(self, turns: Sequence[Turn]) -> Step | None:
        if self.is_done or len(turns) == self.simulation.turns:
            return None
        prompt = prompt_for(self.simulation, turns, self.model, self.max_output)
        completion = await self.complete(prompt)
        raw, whose = completion.message.text, f"the simulated customer's message {len(turns) + 1}"
        if completion.cut_off:
            raise CustomerError(f"{whose} was cut off (gateway.output_limit)", raw)
        message, self.is_done = split_ending(_THOUGHT.sub("", raw))
        if message:
            return Step(message)
        if not self.is_done:
            raise CustomerError(f"{whose} was empty", raw)
        if not turns:
            raise CustomerError("the simulated customer left before saying anything", raw)
        return None
