"""Reads the rules out of a prompt. A rule is a bullet that calls a tool or says something."""

import re
from dataclasses import dataclass

BULLET = re.compile(r"^- .*(?:\n  .*)*", re.MULTILINE)
CUES = re.compile(r'\(("[^"]+"(?:, "[^"]+")*)\)')
EARLIER = re.compile(r'you (just|already) (?:said|asked) "([^"]+)"')
FACT = re.compile(r"`(\w+)` is `(\w+)`")
TOOL = re.compile(r"\bcall `(\w+)`", re.IGNORECASE)
WORDING = re.compile(r'\bsay: "([^"]+)"', re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    cues: tuple[str, ...]  # ("too much", "cheaper"): the customer said one of these
    earlier: tuple[str, str] | None  # you just asked "...", you already said "..."
    fact: tuple[str, str] | None  # `status` is `shipped`
    tool: str | None  # call `lookup_order`
    wording: str | None  # say: "It is due on {due}."
    branches: tuple["Rule", ...]  # nested bullets, tried once the tool has answered

    @property
    def is_default(self):
        return not (self.cues or self.earlier or self.fact)

    def applies(self, message, replies, facts):
        if self.cues and not any(has_words(message, cue) for cue in self.cues):
            return False
        if self.earlier:
            when, words = self.earlier
            if words not in " ".join(replies[-1:] if when == "just" else replies):
                return False
        return not self.fact or str(facts.get(self.fact[0])) == self.fact[1]


def has_words(text, words):
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) is not None


def read_rules(prompt):
    rules = (_rule(*bullet.split("\n  - ")) for bullet in BULLET.findall(prompt))
    return [rule for rule in rules if rule.tool or rule.wording]


def _rule(text, *nested):
    text = " ".join(text.split())
    cues, earlier, fact = CUES.search(text), EARLIER.search(text), FACT.search(text)
    tool, wording = TOOL.search(text), WORDING.search(text)
    return Rule(
        cues=tuple(re.findall(r'"([^"]+)"', cues[1])) if cues else (),
        earlier=earlier and earlier.groups(),
        fact=fact and fact.groups(),
        tool=tool and tool[1],
        wording=wording and wording[1],
        branches=tuple(map(_rule, nested)),
    )
