"""Whole-word mentions that know the catalog: "17 Pro" is not in "the 17 Pro Max"."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

Words = tuple[str, ...]

# Scripts written without spaces: each character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Marks that are part of the spelling (Indic vowels, kana voicing), unlike accents.
_SPELLING = "\u0900-\u0963\u0966-\u0dff\u3099\u309a"
_WORD = re.compile(
    rf"[{_UNSPACED}][\u3099\u309a]?"
    r"|\d+(?:[.,]\d+)*"  # 1,399.50 is one word, and 256GB is two
    rf"|(?:[^\W\d_{_UNSPACED}]|[{_SPELLING}])+"
    r"|(?<=\w)\+(?!\w)|[%$€£¥]"  # S24+ is not S24, and 20% is not $20
)
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200b-\u200d\ufe0f]")
_UNDECOMPOSED = str.maketrans("øłđıħ", "oldih")
_UNITS = frozenset(("mb", "gb", "tb", "mm", "cm", "ml", "kg", "oz", "inch"))
_SIGNS = "™®©℠"
# What may stand between two words of one name. A comma, a full stop or a new line ends it.
_JOINT = re.compile(r"(?:[^\S\n]|[-\u2010\u2011*_`(\"'’])*")


def words_of(text: str) -> Words:
    """Without case or accents."""
    return tuple(_WORD.findall(text.lower() if text.isascii() else "".join(map(_fold, text))))


def _fold(character: str) -> str:
    if character in _SIGNS:
        return " "
    decomposed = unicodedata.normalize("NFKD", character).casefold()
    return _ACCENT.sub("", decomposed).translate(_UNDECOMPOSED)


class Passage:
    """A reply, split into words that remember where they stood."""

    def __init__(self, text: str) -> None:
        self._text = text
        if text.isascii():
            self._folded, self._origins = text.lower(), list(range(len(text)))
        else:
            pieces = [_fold(character) for character in text]
            self._folded = "".join(pieces)
            self._origins = [n for n, piece in enumerate(pieces) for _ in piece]
        self._found = list(_WORD.finditer(self._folded))
        self.words: Words = tuple(found[0] for found in self._found)

    def quote(self, start: int, end: int) -> str:
        first, last = self._found[start].start(), self._found[end - 1].end() - 1
        return self._text[self._origins[first] : self._origins[last] + 1]

    def joins(self, n: int) -> bool:
        """Whether word `n` runs on from the one before it."""
        if not 0 < n < len(self.words):
            return False
        gap = self._found[n - 1].end(), self._found[n].start()
        return bool(_JOINT.fullmatch(self._folded, *gap))


@dataclass(frozen=True, slots=True)
class Mention:
    found: str | None  # the phrase as the reply spells it
    longer: tuple[str, ...] = ()  # the other names that it was only a part of


@dataclass(frozen=True, slots=True)
class _Rivals:
    """The runs of words that, next to a phrase, make it the name of something else."""

    before: frozenset[Words]  # nearest word first
    after: frozenset[Words]

    @classmethod
    def among(cls, around: set[tuple[Words, Words]]) -> "_Rivals":
        """`around` holds the words before and after the phrase in each name that has it."""
        # Words in front are a brand, unless the phrase is a whole name without them.
        fronts = (front[::-1] for front, _ in around) if ((), ()) in around else ()
        return cls(_runs(fronts), _runs(rest for _, rest in around))

    def extent(self, passage: Passage, start: int, end: int) -> tuple[int, int]:
        first, last, words = start, end, passage.words
        while passage.joins(first) and words[first - 1 : start][::-1] in self.before:
            first -= 1
        while passage.joins(last) and words[end : last + 1] in self.after:
            last += 1
        return first, last


def _runs(sequences: Iterable[Words]) -> frozenset[Words]:
    return frozenset(words[: n + 1] for words in sequences for n in range(len(words)))


class Names:
    """The catalog's names.

    A phrase stands for the shortest names that hold it: "17 Pro" for "Nova 17 Pro". A word that
    only some of its names go on with, such as "Max", makes it a different product.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = tuple(names)
        self._known: dict[Words, _Rivals] = {}

    def find(self, phrase: str, passage: Passage) -> Mention:
        sought = Passage(phrase)
        longer = []
        for start in _starts(sought.words, passage.words):
            end = start + len(sought.words)
            breaks = (n - start for n in range(start + 1, end) if not passage.joins(n))
            if any(sought.joins(n) for n in breaks):  # "the 17. Pro tip:"
                continue
            first, last = self._rivals(sought.words).extent(passage, start, end)
            if (first, last) == (start, end):
                return Mention(passage.quote(start, end))
            longer.append(passage.quote(first, last))
        return Mention(None, tuple(dict.fromkeys(longer)))

    @cached_property
    def _by_word(self) -> dict[str, list[Words]]:
        index = defaultdict(list)
        for name in dict.fromkeys(map(words_of, self._names)):
            for word in set(name):
                index[word].append(name)
        return index

    def _rivals(self, phrase: Words) -> _Rivals:
        if phrase not in self._known:
            names = min((self._by_word.get(word, []) for word in phrase), key=len)
            around = {
                (name[:start], _without_size(name[start + len(phrase) :]))
                for name in names
                for start in _starts(phrase, name)
            }
            self._known[phrase] = _Rivals.among(around)
        return self._known[phrase]


def _starts(phrase: Words, words: Words) -> Iterator[int]:
    for n, word in enumerate(words if phrase else ()):
        if word == phrase[0] and words[n : n + len(phrase)] == phrase:
            yield n


def _without_size(rest: Words) -> Words:
    """A size, and what follows it, picks a variant of a product and not another product."""
    for n, (number, unit) in enumerate(pairwise(rest)):
        if number[0].isdigit() and unit in _UNITS:
            return rest[:n]
    return rest
