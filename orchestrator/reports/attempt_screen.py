"""One attempt on the terminal: the conversation, then the evidence."""

import json

from orchestrator.checks.reply_data import reply_data
from orchestrator.outcome import Attempt, Trace
from orchestrator.plans import PARTLY_SIMULATED
from orchestrator.reports.phrases import STATUS_WORDS, attempt_title
from orchestrator.reports.screen import Screen
from orchestrator.reports.text import clipped
from orchestrator.spend import ZERO, dollars
from orchestrator.transcript import Reply, Turn

COLOURS = {"passed": "green", "failed": "red", "errored": "yellow", "not_run": "yellow"}
_LONGEST = 1200  # characters of one reply, unless verbose
_OUTPUT_LINES = 12
_BLANK = " " * 14


def show_attempt(screen: Screen, attempt: Attempt, *, verbose: bool = False) -> None:
    result, trace = attempt.result, attempt.trace
    title = f"{STATUS_WORDS[result.status]} {attempt_title(result)}"
    if result.status != "passed" and trace.turns:
        title += f", turn {len(trace.turns)} of {trace.planned_turns}"
    if len(title) + len(trace.source) + 2 <= screen.width:
        screen.line(
            f"{title}  {trace.source:>{screen.width - len(title) - 2}}", COLOURS[result.status]
        )
    else:
        screen.paragraph(title, colour=COLOURS[result.status])
        screen.line(f"  {trace.source}")
    if trace.turns:
        screen.line()
    for turn in trace.turns:
        _show_turn(screen, turn, trace, verbose)
    screen.line()
    for name, text in _evidence(attempt, verbose):
        screen.paragraph(text, f"  {name:<10}")
    screen.line()


def _show_turn(screen: Screen, turn: Turn, trace: Trace, verbose: bool) -> None:
    screen.paragraph(turn.customer, f"{turn.number:>3} customer  ")
    reply = turn.reply
    if reply is None:
        screen.paragraph("(no reply)", "    bot       ", "dim")
        return
    for call in reply.tool_calls or ():
        text = f"{call.name}({_json(call.input)}) -> {_json(call.output)}"
        screen.paragraph(text if verbose else clipped(text, 180), "    tool      ", "dim")
    screen.paragraph(reply.text if verbose else clipped(reply.text, _LONGEST), "    bot       ")
    if aside := _aside(reply):
        screen.paragraph(f"({aside})", _BLANK, "dim")
    if verbose:
        calls = [call for call in trace.calls if call.turn == turn.number]
        usd = dollars(sum((call.usd for call in calls), ZERO))
        if any(call.simulated for call in calls):
            is_mixed = any(call.usd and not call.simulated for call in calls)
            usd += f" {PARTLY_SIMULATED}" if is_mixed else " simulated"
        if others := sorted({call.role for call in calls} - {"bot"}):
            usd += f" with the {' and the '.join(others)}"
        reused = sum(call.reused for call in calls)
        cost = f"{len(calls)} model calls ({reused} reused), {usd}" if calls else "no call seen"
        screen.paragraph(f"{cost}, {turn.latency_ms:,.0f} ms", _BLANK, "dim")
        data = {"generatedData": reply_data(turn, "")["generatedData"]}
        screen.paragraph(json.dumps(data, indent=1, ensure_ascii=False), _BLANK, "dim")


def _aside(reply: Reply) -> str:
    parts = []
    if reply.outcome != "answer":
        parts.append(f"{reply.outcome}: {reply.reason}" if reply.reason else reply.outcome)
    if reply.action:
        parts.append(f"{reply.action.name} {_json(reply.action.input)}")
    parts += [f"widget {widget}" for widget in reply.widgets or ()]
    return "; ".join(parts)


def _evidence(attempt: Attempt, verbose: bool) -> list[tuple[str, str]]:
    result, trace = attempt.result, attempt.trace
    rows = [
        ("Failed" if finding.status == "failed" else "Error", finding.message)
        for finding in trace.findings
        if finding.status in ("failed", "errored")
    ] or [("Error", failure) for failure in result.failures]
    said = dict.fromkeys(f.evidence for f in trace.findings if f.status == "errored" and f.evidence)
    rows += [("It wrote", raw if verbose else clipped(raw, _LONGEST)) for raw in said]
    rows += [("Note", note) for note in result.notes]
    passed = [finding for finding in trace.findings if finding.status == "passed"]
    rows += [
        ("Judged", f"{f.check}{'' if f.score is None else f' {f.score:g}'}: {f.message}")
        for f in passed
        if f.check == "criteria" or (f.score is not None and f.check != "latency")
    ]
    if passed and (verbose or result.status == "passed"):
        rows.append(("Passed", ", ".join(dict.fromkeys(finding.check for finding in passed))))
    if trace.record:
        rows.append(("History", trace.record))
    if trace.changed:
        rows.append(("Changed", f"since its last green run: {trace.changed}"))
    if miss := next((call.miss for call in trace.calls if call.miss), None):
        rows.append(("Paid", f"no recording fitted: {miss}"))
    if output := trace.output.strip():
        lines = output.splitlines()
        rows.append(("Printed", "\n".join(lines if verbose else lines[-_OUTPUT_LINES:])))
    return rows


def _json(value: object) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
