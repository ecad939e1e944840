"""Running every deterministic check on a reply."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.checks import behaviour, wording
from orchestrator.checks.actions import check_action
from orchestrator.checks.expect import Expect
from orchestrator.checks.names import Names
from orchestrator.checks.structured import check_json
from orchestrator.transcript import Finding, Turn


def check_reply(
    expect: Expect, turns: Sequence[Turn], names: Names, session_id: str = ""
) -> list[Finding]:
    """One finding for each free check on the last turn. `criteria` and scores are a judge's."""
    turn = turns[-1]
    reply = turn.reply
    if reply is None:
        keys = expect.model_dump(exclude_defaults=True, by_alias=True)
        return [Finding(key, "not_run", "the bot gave no reply", turn.number) for key in keys]
    findings = [
        *behaviour.check_outcome(expect, reply),
        *wording.check_contains(expect, reply.text),
        *wording.check_mentions(expect, reply.text, names),
        *wording.check_matches(expect, reply.text),
        *behaviour.check_tools(expect, reply),
        *behaviour.check_topic(expect, reply),
        *behaviour.check_widgets(expect, reply),
        *check_action(expect, reply),
        *check_json(expect, turn, session_id),
        *behaviour.check_latency(expect, turn.latency_ms),
    ]
    return [replace(finding, turn=turn.number) for finding in findings]
