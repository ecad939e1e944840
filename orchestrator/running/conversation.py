"""The conversation loop: say, check, and stop paying at the first failed turn."""

from orchestrator.checks.expect import Expect
from orchestrator.corpus.scenario import Dialogue, Script
from orchestrator.customers.protocol import Customer, CustomerError
from orchestrator.customers.scripted import ScriptedCustomer
from orchestrator.customers.simulated import SimulatedCustomer
from orchestrator.gateway.dialogue import Completion, Prompt
from orchestrator.running.consulting import Unanswered, consult
from orchestrator.running.observed import Observed
from orchestrator.running.referee import Referee
from orchestrator.running.rig import Rig
from orchestrator.running.talk import Talk
from orchestrator.transcript import Finding, Reply


async def converse(body: Dialogue, talk: Talk, rig: Rig, seen: Observed) -> None:
    """Raises BotError or CallFailed for the bot's faults; all others become findings."""
    referee = Referee(body, talk, rig, seen)
    try:
        await _exchange(body, _customer(body, talk, rig), talk, referee, seen)
    except Unanswered as error:
        seen.faults.append(error.fault)
        seen.findings.append(error.finding("customer"))
    except CustomerError as error:
        turn = len(talk.turns) + 1
        seen.findings.append(Finding("customer", "errored", str(error), turn, error.said))
    if not (talk.tab.faults or seen.faults):
        await referee.after_conversation()


async def _exchange(
    body: Dialogue, customer: Customer, talk: Talk, referee: Referee, seen: Observed
) -> None:
    while step := await customer.speak(talk.turns):
        reply = await talk.say(step.say)
        if talk.tab.faults:
            return
        closing = _closing(body, len(talk.turns), reply, seen) if isinstance(body, Script) else None
        await referee.after_turn([*filter(None, (body.always, step.expect, closing))])
        if seen.went_wrong or seen.faults:
            return
        if reply.outcome == "handoff":
            break
    if not isinstance(body, Script):  # only now is it known which reply was the last
        if len(talk.turns) == body.turns:
            seen.notes.append(f"the customer used all {body.turns} of max_turns")
        await referee.after_turn([body.expect] if body.expect else [])


def _customer(body: Dialogue, talk: Talk, rig: Rig) -> Customer:
    if isinstance(body, Script):
        return ScriptedCustomer(body)

    async def complete(prompt: Prompt) -> Completion:
        return await consult(rig.gateway, talk.tab, "customer", len(talk.turns) + 1, prompt)

    model = rig.cast.model("customer")
    assert model  # or the attempt would not have begun
    return SimulatedCustomer(body, model, rig.project.settings.gateway.output_limit, complete)


def _closing(script: Script, number: int, reply: Reply, seen: Observed) -> Expect | None:
    """The script's last checks, if this reply is where it rightly ends."""
    if number == script.turns:
        return script.expect
    if reply.outcome != "handoff":
        return None
    _note_early_handoff(script, number, reply.reason, seen)
    return script.expect if _expects_handoff(script, number) else None


def _expects_handoff(script: Script, number: int) -> bool:
    candidates = (script.expect, script.steps[number - 1].expect)
    return any(expect and expect.outcome == "handoff" for expect in candidates)


def _note_early_handoff(script: Script, number: int, reason: str | None, seen: Observed) -> None:
    when = f"handed off at turn {number} of {script.turns}"
    skipped = [n for n, step in enumerate(script.steps, 1) if n > number and step.expect]
    if not _expects_handoff(script, number):
        wanted = script.expect.outcome if script.expect else None
        lead = f"expected outcome {wanted}, got handoff" if wanted else "expected no handoff"
        message = f"{lead}: {when}" + (f" ({reason})" if reason else "")
    elif skipped:
        message = f"{when}, so the check on turn {skipped[0]} was never made"
    else:
        seen.notes.append(when)
        return
    seen.findings.append(Finding("handoff", "failed", message, number))
