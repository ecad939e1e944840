"""The opening messages of a log's most recent conversations."""

from collections import Counter
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from orchestrator.authoring.logs import LoggedConversation, LoggedMessage, read_conversations
from orchestrator.corpus.scenario import Scenario, Script, Setting, Step
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.reports.text import counted
from orchestrator.running.replaying import Pair
from orchestrator.transcript import Reply

FLOW = "(replay)"  # what its spend is listed under
_UNDATED = datetime.min.replace(tzinfo=UTC)


def recent_openings(
    path: Path, sample: int, *, with_logged_reply: bool
) -> tuple[list[Pair], list[str]]:
    """Newest first, with what a reader should know. Undated, the end of the file is the newest."""
    logged = read_conversations(path)
    usable = [each for each in logged if (rest := _from_opening(each)) and rest[0].text]
    if not usable:
        raise BadInput(Diagnostic("no conversation opens with text from a customer", str(path)))
    chosen = sorted(usable, key=lambda each: each.timestamp or _UNDATED)[::-1][:sample]
    seen: Counter[str] = Counter()
    pairs = []
    for each in chosen:
        seen[each.id] += 1
        pair = Pair(each.id, _scenario(each, f"{each.id}#{seen[each.id]}", path))
        if with_logged_reply:
            _take_logged_reply(pair, _from_opening(each)[1:2])
        pairs.append(pair)
    notes = []
    if silent := len(logged) - len(usable):
        notes.append(f"Left out {counted(silent, 'conversation')} with no opening text.")
    if attachments := sum(_from_opening(each)[0].attachments for each in chosen):
        notes.append(f"Left out {counted(attachments, 'attachment')}: only text is replayed.")
    return pairs, notes


def _greeting(logged: LoggedConversation) -> list[LoggedMessage]:
    return list(takewhile(lambda message: message.role != "user", logged.messages))


def _from_opening(logged: LoggedConversation) -> tuple[LoggedMessage, ...]:
    return logged.messages[len(_greeting(logged)) :]


def _scenario(logged: LoggedConversation, name: str, path: Path) -> Scenario:
    history = tuple({"role": m.role, "content": m.text} for m in _greeting(logged) if m.text)
    setting = Setting(logged.context, logged.intent, logged.page, history=history)
    script = Script((Step(_from_opening(logged)[0].text),), setting)
    return Scenario(FLOW, name, script, path.as_posix(), logged.line, "observation")


def _take_logged_reply(pair: Pair, replies: tuple[LoggedMessage, ...]) -> None:
    if replies and (replies[0].text or replies[0].outcome):
        pair.before = Reply(replies[0].text, replies[0].outcome or "answer")
        pair.outcome_is_known = replies[0].outcome is not None
    else:
        pair.settle("not_run", "the log has no reply to it; --base REF needs none")
