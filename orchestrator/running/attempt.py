"""One attempt at one scenario, and what its status is."""

import time
from collections.abc import Sequence

from orchestrator.bots.protocol import BotError
from orchestrator.corpus.scenario import Scenario
from orchestrator.gateway.tab import CallFailed, Tab
from orchestrator.outcome import Attempt, Result, Trace
from orchestrator.running.conversation import Observed, converse
from orchestrator.running.rig import Rig
from orchestrator.running.talk import Talk
from orchestrator.spend import ZERO
from orchestrator.transcript import CheckStatus, Finding, Turn

# From the worst to the best. An attempt's status is that of its worst finding.
_STATUSES: tuple[CheckStatus, ...] = ("failed", "errored", "not_run", "passed")


async def attempt(scenario: Scenario, tab: Tab, rig: Rig, *, swept: bool = False) -> Attempt:
    start = time.monotonic()
    seen = Observed()
    talk = Talk(rig, scenario.body.setting, tab)
    error = None
    try:
        async with talk.opened():
            await converse(scenario.body, talk, rig, seen)
    except CallFailed:
        pass  # the fault is on the tab
    except BotError as raised:
        error = str(raised)
        if raised.fatal:
            rig.guard.fail(error)
    await rig.gateway.drain(tab)
    if tab.faults:
        seen.findings.append(_fault_finding(tab, talk.turns))
    elif error:
        seen.findings.append(Finding("bot", "errored", error, tab.turn or None))
    duration_ms = round((time.monotonic() - start) * 1000, 1)
    return conclude(scenario, tab, seen, talk.turns, talk.output, duration_ms, swept=swept)


def conclude(
    scenario: Scenario,
    tab: Tab,
    seen: Observed,
    turns: Sequence[Turn] = (),
    output: str = "",
    duration_ms: float = 0.0,
    *,
    swept: bool = False,
) -> Attempt:
    findings = seen.findings
    status = _STATUSES[min((_STATUSES.index(f.status) for f in findings), default=-1)]
    result = Result(
        id=scenario.id,
        name=scenario.name,
        flow=scenario.flow,
        kind=scenario.kind,
        tier=scenario.tier,
        iteration=tab.iteration,
        status=status,
        spent_usd=sum((call.usd for call in tab.calls), ZERO),
        reused=bool(tab.calls) and not tab.faults and all(call.reused for call in tab.calls),
        failures=tuple(f.message for f in findings if f.status in ("failed", "errored")),
        notes=(*seen.notes, *dict.fromkeys(f.message for f in findings if f.status == "not_run")),
        swept=swept,
        duration_ms=duration_ms,
        scores={f.check: f.score for f in findings if f.score is not None},
    )
    persona = scenario.body.setting.context.get("persona")
    trace = Trace(
        id=scenario.id,
        iteration=tab.iteration,
        source=f"{scenario.file}:{scenario.line}",
        fingerprint=scenario.fingerprint,
        planned_turns=scenario.turns,
        turns=tuple(turns),
        findings=tuple(findings),
        calls=tuple(tab.calls),
        output="" if status == "passed" else output,
        persona=persona if isinstance(persona, str) else None,
    )
    cut_short = any(fault.kind in ("cap", "provider", "fatal") for fault in tab.faults)
    return Attempt(result, trace, unfinished=cut_short and status != "failed")


def _fault_finding(tab: Tab, turns: Sequence[Turn]) -> Finding:
    fault = tab.faults[0]
    answered_anyway = bool(turns) and turns[-1].number == tab.turn and turns[-1].reply is not None
    if fault.kind == "unrecorded":
        why = f" ({tab.need.miss})" if tab.need and tab.need.miss else ""
        return Finding("model", "not_run", f"needs a paid call in turn {tab.turn}{why}", tab.turn)
    if answered_anyway:
        message = f"the bot answered although its model call failed: {fault.message}"
        return Finding("model", "errored", message, tab.turn)
    status: CheckStatus = "not_run" if fault.kind == "cap" else "errored"
    return Finding("model", status, fault.message, tab.turn or None)
