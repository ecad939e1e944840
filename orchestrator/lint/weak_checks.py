"""Checks that cannot fail, found from the files alone."""

from collections.abc import Iterator

from orchestrator.checks import patterns
from orchestrator.checks.expect import Expect
from orchestrator.corpus.scenario import Script
from orchestrator.corpus.scripts import due_at
from orchestrator.lint.facts import Facts
from orchestrator.lint.findings import Hit, hit

# Replies with nothing in common. A pattern that takes them all tells no reply from another.
_UNLIKE = ("q", "7", "No.", "Sorry, I cannot help. " * 400, "¿Qué?\n- 你好: $5 (20%) <b> 🙂")


def no_check(facts: Facts) -> Iterator[Hit]:
    for scenario in facts.scenarios:
        if scenario.kind in ("scripted", "verdict") and not scenario.body.can_gate:
            message = "it has no check, so it can never fail"
            yield hit("no-check", scenario, message, "Add an `expect`, or delete it.")


def empty_list(facts: Facts) -> Iterator[Hit]:
    for scenario, _ in facts.scripts():
        for block in facts.sources.blocks(scenario):
            for key, value in block.value.items() if isinstance(block.value, dict) else ():
                if value == []:
                    fix = "Fill it in, or remove it."
                    fix += " To forbid a call, use `not_tools`." if key == "tools" else ""
                    line = block.at(key).line
                    yield hit("empty-list", scenario, f"`{key}: []` checks nothing", fix, line)


def matches_anything(facts: Facts) -> Iterator[Hit]:
    for scenario, script in facts.scripts():
        for pattern in dict.fromkeys(p for due in _by_turn(script) for e in due for p in e.matches):
            if takes_anything(pattern):
                fix = "Look for a stray `|`, `?` or `*`, and name what a right reply must say."
                line = facts.sources.line_of_check(scenario, "matches", pattern)
                yield hit("matches-anything", scenario, f"/{pattern}/ matches any reply", fix, line)


def takes_anything(pattern: str) -> bool:
    try:
        # Its own text holds whatever words it forbids, as in ^(?!.*refund).
        own = pattern.replace("\\b", " ").replace("\\s", " ").replace("\\", "")
        return all(patterns.search(pattern, text) is not None for text in (*_UNLIKE, own))
    except TimeoutError:
        return False


def ambiguous_name(facts: Facts) -> Iterator[Hit]:
    for scenario, script in facts.scripts():
        found = {
            phrase: others
            for due in _by_turn(script)
            for expect in due
            for phrase in expect.contains
            if (others := [n for n in facts.products.look_alikes(phrase) if _gets_by(n, due)])
            and not any(phrase.casefold() in m.casefold() for e in due for m in e.mentions)
        }
        for phrase, others in found.items():
            message = f'`contains: {phrase}` also passes on "{others[0]}"'
            fix = f"Write `mentions: [{phrase}]`, which knows the catalog."
            line = facts.sources.line_of_check(scenario, "contains", phrase)
            yield hit("ambiguous-name", scenario, message, fix, line)


def _gets_by(name: str, due: list[Expect]) -> bool:
    forbidden = (text for expect in due for text in (*expect.not_contains, *expect.not_mentions))
    return not any(text.casefold() in name.casefold() for text in forbidden)


def _by_turn(script: Script) -> Iterator[list[Expect]]:
    return (due_at(script, turn) for turn in range(1, script.turns + 1))
