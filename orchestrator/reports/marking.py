"""The parts of a reply that a reader should look at."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from typing import Literal

Kind = Literal["plain", "changed", "evidence"]
Piece = tuple[Kind, str]

_MOST_WORDS = 600  # comparing takes quadratic time
_LEAST_ALIKE = 0.5  # below this, nearly every word would be marked, which helps nobody


def marked(text: str, evidence: Sequence[str], other: str) -> list[Piece]:
    """`text` in pieces: what a failed check found, and the words that `other` does not have."""
    if not evidence and text == other:
        return [("plain", text)]
    kinds: list[Kind] = ["plain"] * len(text)
    found = (match.span() for part in evidence for match in re.finditer(re.escape(part), text))
    layers: dict[Kind, Iterator[tuple[int, int]]] = {
        "changed": _new(text, other),
        "evidence": found,
    }
    for kind, spans in layers.items():
        for start, end in spans:
            kinds[start:end] = [kind] * (end - start)
    runs = groupby(zip(kinds, text, strict=True), key=lambda pair: pair[0])
    return [(kind, "".join(char for _, char in chars)) for kind, chars in runs]


def _new(text: str, other: str) -> Iterator[tuple[int, int]]:
    words, others = (re.findall(r"\S+\s*|\s+", each) for each in (text, other))
    if max(len(words), len(others)) > _MOST_WORDS:
        return
    matcher = SequenceMatcher(None, [w.strip() for w in words], [w.strip() for w in others])
    if matcher.ratio() >= _LEAST_ALIKE:
        starts = [0, *accumulate(map(len, words))]
        for change, first, last, _, _ in matcher.get_opcodes():
            if change in ("replace", "delete"):
                yield starts[first], starts[first] + len("".join(words[first:last]).rstrip())
