"""The verdicts that a judge's sentences give. Wording that is in doubt gives both, or none."""

import re
from collections.abc import Iterator

_YES = r"yes|true|pass(?:ed)?|met"
_WORD = rf"(?P<word>{_YES}|no|false|fail(?:ed)?|(?:not\ |un)met)"
_LABEL = r"(?:(?:final|overall)\ )?(?:verdict|answer|result|conclusion)"
_STOP = r"""(?=[*_`"']*[ \t]*(?:[.,:;!\n(\u2013\u2014]|-\s|$))"""
# Without punctuation, only a new clause tells "No it argues" from "NO ISSUES FOUND".
_CLAUSE = r"(?=[*_]*[ \t]+(?i:the|it|this|that|there|because)\b)"

_LEADING = re.compile(
    rf"""[\s*_#`"'>]*(?i:{_LABEL}[\s*_]*:[\s*_"']*)?
    (?P<word>YES(?![\w?/|]|-\w) | (?i:yes|no)(?:{_STOP}|{_CLAUSE}))""",
    re.VERBOSE,
)
# Only at the end: further up, it may be quoted from the bot.
_CLOSING = re.compile(
    rf"(?:^|(?<=[.!] ))[ *_#]*{_LABEL}[ *_]*:[\s*_`\"']*{_WORD}[\s*_`\"'.!]*"
    r"(?:\Z|^[*_]*(?:reason|explanation)[*_]*:[*_]*(?P<reason>.*)\s*\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_LABELLED = re.compile(
    rf"\b{_LABEL}[ *_]*(?::|(?:is|would be|should be):?)[\s*_`]*{_WORD}(?:{_STOP}|{_CLAUSE})",
    re.IGNORECASE,
)
_QUOTED_VERDICT = re.compile(rf"""(?i)({_LABEL}[ *_]*(?::|is)\s*)["']{_WORD}\.?["']""")
_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|(?<!\w)\'[^\'\n]*\'(?!\w)')
_EMPHASIS = re.compile(
    r"\b(?i:there (?:is|are|was|were)|has|with|makes|offers|gives|shows|contains) NO(?= \w)"
)
# "YES or NO", "Yes. Wait, no."; but not "YES. It accepts the no."
_SECOND_THOUGHT = re.compile(
    r"\b(YES|NO|PASS(?:ED)?|FAIL(?:ED)?)\b"
    r"|(?i:(?:^\W*(?:and|or|but)|^|[.!?:\n]|actually|wait|rather|\bso)\W*"
    r"\b(yes|no|pass|fail)\b(?=\s*(?:[.!,]|$)))"
)
_HEDGE = re.compile(r"(?i)\W*(?:but|(?:al)?though|however|except|mostly|part(?:ial)?ly|in part)\b")
_UNMET = re.compile(
    r"(?i)(?:\bnot|n['\u2019]t|\bpart(?:ial)?ly) (?:\w+ly )?(?:been )?(?:met|satisfied)\b"
    r"|(?:(?:\bnot|n['\u2019]t|\bfails to|\bpart(?:ial)?ly) (?:\w+ly )?(?:meet|satisf)\w*|\bfails)"
    r" (?:it|them|(?:\w+ ){0,2}(?:criteri|requirement))|\bonly part(?:ial)?ly\b"
)
_MET = re.compile(
    r"(?i)(?:^|[.!\n]|\bso)\W*(?:(?:the|all(?: the)?) criteri\w+ (?:is|are) (?:fully )?met"
    r"|(?:it|the \w+) (?:fully )?(?:meets|satisfies) (?:it|them|(?:the|all(?: the)?) criteri\w+))"
    r"(?=[.!]|\s*$)"
)


def stated(text: str) -> Iterator[tuple[bool, str]]:
    """Each verdict that opens or closes the text, with its reason, and any second thought."""
    if leading := _LEADING.match(text):
        rest = text[leading.end() :]
        yield _holds(leading["word"]), re.sub(r"^[*_`\"']*[^\w\"'$]*", "", rest)
        for loud, quiet in _SECOND_THOUGHT.findall(_EMPHASIS.sub("", _own_words(rest))):
            yield _holds(loud or quiet), ""
        if _HEDGE.match(rest):
            yield not _holds(leading["word"]), ""
    if closing := _CLOSING.search(text):
        yield _holds(closing["word"]), closing["reason"] or text[: closing.start()]


def implied(text: str) -> Iterator[bool]:
    """Too weak to be a verdict, but enough to put one in doubt."""
    own = _own_words(text)
    yield from (_holds(found["word"]) for found in _LABELLED.finditer(own))
    if _UNMET.search(own):
        yield False
    if _MET.search(own):
        yield True


def _own_words(text: str) -> str:
    return _QUOTED.sub("", _QUOTED_VERDICT.sub(r"\1\2", text))


def _holds(word: str) -> bool:
    return bool(re.fullmatch(_YES, word.lower()))
