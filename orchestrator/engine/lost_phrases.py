"""After a full run: the phrases of the prompt that the bot used to say, and has stopped saying.

It needs no check, so it can name a regression that no gate guards against.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from orchestrator.core.result import Trace
from orchestrator.core.text import clipped
from orchestrator.history.run_folder import RunFolder
from orchestrator.planning.ranking import terms_of
from orchestrator.recordings.briefs import brief_of
from orchestrator.recordings.differences import conversation_of
from orchestrator.workspace.workspace import Workspace

_STEMS = 3  # in a phrase
_FEWEST_LOSSES = 5  # scenarios
_LEFT = 6  # at most one in this many may still say it
_SHOWN = 5

_Phrase = tuple[str, ...]


class _Said(NamedTuple):
    """One conversation: each reply by the message before it, and the bot's requests."""

    replies: Mapping[tuple[int, str], str]
    request_keys: tuple[str, ...]


def lost_phrase_notes(workspace: Workspace, folder: RunFolder, earlier: str) -> list[str]:
    """Compares the full run in `folder` with the one whose id is `earlier`."""
    before = _conversations(RunFolder(workspace.state_dir.runs / earlier).traces())
    had, has, lost = _tally(before, _conversations(folder.traces()))
    stopped = {p for p, n in lost.items() if n >= _FEWEST_LOSSES and has[p] * _LEFT <= n}
    if not stopped:
        return []
    keys = dict.fromkeys(key for each in before.values() for key in each.request_keys)
    requests = filter(None, map(workspace.recordings.request, keys))
    prompts = dict.fromkeys(brief_of(conversation_of(each)).instructions for each in requests)
    found: dict[str, _Phrase] = {}
    for line in dict.fromkeys(line for prompt in prompts for line in prompt.splitlines()):
        for text, phrases in _passages(line, stopped):
            found[text] = max(phrases, key=lost.__getitem__)
    ordered = sorted(found.items(), key=lambda pair: -lost[pair[1]])
    named = [f'"{clipped(text, 70)}" ({had[p]} scenarios, now {has[p]})' for text, p in ordered]
    if not named:
        return []
    more = f"; and {len(named) - _SHOWN} more" if named[_SHOWN:] else ""
    return [
        f"Since the full run {earlier}, the bot has stopped saying these phrases of the prompt "
        f"that it had then: {'; '.join(named[:_SHOWN])}{more}. If that is not meant, add a check."
    ]


def _conversations(traces: Iterable[Trace]) -> dict[str, _Said]:
    found = {}
    for trace in traces:
        replies = {(t.number, t.customer): t.reply.text for t in trace.turns if t.reply}
        keys = [call.request_key for call in trace.calls if call.role == "bot"]
        found[trace.id] = _Said(replies, tuple(filter(None, keys)))
    return found


def _tally(
    before: Mapping[str, _Said], now: Mapping[str, _Said]
) -> tuple[Counter[_Phrase], Counter[_Phrase], Counter[_Phrase]]:
    """How many scenarios had each phrase, have it, and have lost it.

    Only turns that both runs reached count, so that an outage loses nothing.
    """
    had: Counter[_Phrase] = Counter()
    has: Counter[_Phrase] = Counter()
    lost: Counter[_Phrase] = Counter()
    for scenario_id in before.keys() & now.keys():
        old, new = before[scenario_id].replies, now[scenario_id].replies
        turns = old.keys() & new.keys()
        then, today = (_phrases_in(each[turn] for turn in turns) for each in (old, new))
        had.update(then)
        has.update(today)
        lost.update(then - today)
    return had, has, lost


def _phrases_in(texts: Iterable[str]) -> set[_Phrase]:
    found: set[_Phrase] = set()
    for stems in map(terms_of, texts):
        found.update(tuple(stems[n : n + _STEMS]) for n in range(len(stems) - _STEMS + 1))
    return found


def _passages(line: str, wanted: set[_Phrase]) -> Iterator[tuple[str, list[_Phrase]]]:
    """The line's own words for those phrases. Phrases that overlap make one passage."""
    stems = [(stem, word) for word in re.finditer(r"\S+", line) for stem in terms_of(word[0])]
    start, end = 0, 0
    phrases: list[_Phrase] = []
    for n in range(len(stems) - _STEMS + 1):
        window = stems[n : n + _STEMS]
        if (phrase := tuple(stem for stem, _ in window)) not in wanted:
            continue
        if phrases and window[0][1].start() >= end:
            yield line[start:end].strip("\"'.,;:"), phrases
            phrases = []
        if not phrases:
            start = window[0][1].start()
        end = window[-1][1].end()
        phrases.append(phrase)
    if phrases:
        yield line[start:end].strip("\"'.,;:"), phrases
