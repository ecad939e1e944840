"""The conversation loop: say, check, and stop paying at the first failed turn."""

from dataclasses import dataclass, field

from orchestrator.checks.evaluate import check_reply
from orchestrator.corpus.scenario import Script
from orchestrator.running.rig import Rig
from orchestrator.running.talk import Talk
from orchestrator.transcript import Finding


@dataclass(slots=True)
class Observed:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def went_wrong(self) -> bool:
        return any(finding.status in ("failed", "errored") for finding in self.findings)


async def converse(script: Script, talk: Talk, rig: Rig, seen: Observed) -> None:
    for number, step in enumerate(script.steps, 1):
        reply = await talk.say(step.say)
        if talk.tab.faults:
            return
        is_last = number == script.turns
        ends_early = reply.outcome == "handoff" and not is_last
        due = [script.always, step.expect]
        if is_last or (ends_early and _expects_handoff(script, number)):
            due.append(script.expect)
        if ends_early:
            _note_early_handoff(script, number, reply.reason, seen)
        for expect in filter(None, due):
            seen.findings += check_reply(expect, talk.turns, rig.names, talk.session.id)
        if ends_early or seen.went_wrong:
            return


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
