"""`contains`, `mentions`, `matches` and their negations."""

from collections.abc import Iterator

from orchestrator.checks import patterns
from orchestrator.checks.expect import Expect
from orchestrator.checks.findings import judged
from orchestrator.checks.names import Names
from orchestrator.checks.text.reading import Reading
from orchestrator.core.secrets import REDACTED, hidden
from orchestrator.core.transcript import Finding


def check_text(expect: Expect, text: str, names: Names) -> Iterator[Finding]:
    reading = Reading(text)
    yield from _check_contains(expect, reading, text)
    yield from _check_mentions(expect, reading, names)
    yield from _check_matches(expect, text, reading)


def _check_contains(expect: Expect, reading: Reading, text: str) -> Iterator[Finding]:
    for sought in expect.contains:
        found = reading.find(sought)
        yield judged("contains", found is not None, f'the reply to contain "{sought}"', "", found)
    for sought in expect.not_contains:
        found = reading.find(sought)
        if sought == REDACTED and REDACTED in hidden(text):  # it stands for any secret
            found = REDACTED
        wanted = f'the reply not to contain "{sought}"'
        yield judged("not_contains", found is None, wanted, "", found)


def _check_mentions(expect: Expect, reading: Reading, names: Names) -> Iterator[Finding]:
    for phrase in expect.mentions:
        mention = reading.mention(phrase, names)
        others = " and ".join(f'"{name}"' for name in mention.longer)
        got = f"; found only {others}" if others else ""
        evidence = mention.longer[0] if others else mention.found
        yield judged("mentions", bool(mention.found), f'a mention of "{phrase}"', got, evidence)
    for phrase in expect.not_mentions:
        found = reading.mention(phrase, names).found
        wanted = f'no mention of "{phrase}"'
        yield judged("not_mentions", found is None, wanted, f'; found "{found}"', found)


def _check_matches(expect: Expect, text: str, reading: Reading) -> Iterator[Finding]:
    """A pattern that is wanted must be in the reply as sent. A forbidden one is in no reading."""
    for check, wants_match in (("matches", True), ("not_matches", False)):
        for pattern in getattr(expect, check):
            try:
                found = patterns.search(pattern, text) if wants_match else reading.match(pattern)
                if found and (safe := hidden(text)) != text:
                    # The middle of a secret would not be known for one once it is cut out.
                    found = Reading(safe).match(pattern) or REDACTED
            except TimeoutError:
                why = f"/{pattern}/ ran for over {patterns.TIME_LIMIT:g} s"
                fix = "Simplify it: nested repeats such as (a+)+ are the usual cause."
                yield Finding(check, "errored", f"cannot check {check}: {why}. {fix}")
                continue
            wanted = f"{'a' if wants_match else 'no'} match for /{pattern}/"
            got = "" if found is None else f'; found "{found[:120]}"'
            yield judged(check, (found is not None) == wants_match, wanted, got, found or None)
