"""Unquoted text that YAML has cut at a ` #` or at a comma."""

import re
from collections.abc import Iterator
from itertools import pairwise

from orchestrator.documents.tree import Bare, Located
from orchestrator.lint.facts import Facts
from orchestrator.lint.findings import Hit, hit
from orchestrator.lint.sources import items, under

_WORDING = ("contains", "not_contains", "mentions", "not_mentions", "matches", "not_matches")
# A comment has a space after its #, and does not start with a figure one space from the text.
_CUT_AT_HASH = r"([ \t]+#[^\s#].*| # \d.*)"
_OPENERS = re.compile(r"(?i)hi|hello|hey|yes|no|ok|okay|well|sorry|thanks|actually|fine|great")
_ANSWERS = re.compile(r"(?i)yes|no|ok|okay|fine")
_POLITE_ANSWERS = re.compile(r"(?i)no thanks|no thank you|yes please")
_CARRIES_ON = re.compile(r"(but|and|so|or|because|which|please|thanks)\b")


def cut_text(facts: Facts) -> Iterator[Hit]:
    sources = facts.sources
    for scenario, _ in facts.scripts():
        entry = sources.entry(scenario)
        said = [*under(entry, "message"), *under(entry, "messages")]
        steps = [i for key in ("messages", "history") for s in under(entry, key) for i in items(s)]
        said += [text for step in steps for key in ("say", "message") for text in under(step, key)]
        sought = [
            text
            for block in sources.blocks(scenario)
            for key in (*_WORDING, "criteria")
            for text in under(block, key)
        ]
        for places, are_messages in ((said, True), (sought, False)):
            for place in places:
                for line, message in _cuts(facts, items(place), are_messages):
                    fix = "Put it in quotes. If it is meant as it is read, quote each part."
                    yield hit("cut-text", scenario, message, fix, line)


def _cuts(facts: Facts, texts: list[Located], are_messages: bool) -> Iterator[tuple[int, str]]:
    for text in filter(_is_bare, texts):
        if lost := re.search(re.escape(text.value) + _CUT_AT_HASH, facts.sources.text_at(text)):
            yield text.line, f'"{text.value}" ends there: YAML drops "{lost[1].strip()}"'
    for left, right in pairwise(texts):
        if _is_bare(left) and _is_bare(right) and left.line == right.line:
            is_figure = re.search(
                r"\d,\d{3}(?!\d)", f"{left.value[-1]},{right.value[:4]}"
            ) and f"{left.value},{right.value}" in facts.sources.text_at(left)
            opens = left is texts[0]
            if is_figure or (are_messages and _is_one_sentence(left.value, right.value, opens)):
                yield left.line, f'a comma makes two items of "{left.value}" and "{right.value}"'


def _is_one_sentence(left: str, right: str, opens: bool) -> bool:
    if left[-1] in ".?!":
        return False
    runs_on = left[0].isupper() and right[0].islower()
    if _POLITE_ANSWERS.fullmatch(left) and re.match(r"I\b", right):
        return True
    if _OPENERS.fullmatch(left):
        # Once the bot has spoken, a plain yes or no is a whole message.
        is_whole = not opens and _ANSWERS.fullmatch(left)
        return runs_on or (" " in right and not is_whole) or bool(_CARRIES_ON.match(right))
    return (runs_on and " " in right) or bool(_CARRIES_ON.match(right))


def _is_bare(text: Located) -> bool:
    return type(text.value) is Bare and bool(text.value)
