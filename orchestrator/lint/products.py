"""The catalog's names, as lint needs them: look-alikes, neighbours, and text without them."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import nlargest

from orchestrator.checks.names import Names
from orchestrator.checks.words import Passage, Words, words_of

_NEIGHBOURS = 3
_ANY_PRODUCT = "<product>"


class Products:
    def __init__(self, names: Iterable[str]) -> None:
        self._folded = {name: name.casefold() for name in names}
        self.names = Names(self._folded)

    def look_alikes(self, phrase: str) -> list[str]:
        """If the phrase names a product: the other products that have it in their names."""
        sought = phrase.strip().casefold()
        if not any(map(str.isalpha, sought)):
            return []
        holders = [name for name, folded in self._folded.items() if sought in folded]
        others = [name for name in holders if not self.names.find(phrase, Passage(name)).found]
        is_name = len(words_of(phrase)) > 1 or any(self._folded[n] == sought for n in holders)
        return others if is_name and len(others) < len(holders) else []

    def named_in(self, text: str) -> Iterator[tuple[str, re.Match[str]]]:
        """Each place where a product is named in full, with its name in the catalog."""
        folded = text.casefold()
        present = {each: name for name, each in self._folded.items() if each in folded and each}
        if present:
            longest_first = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
            for found in re.finditer(rf"(?<!\w)(?:{longest_first})(?!\w)", text, re.IGNORECASE):
                yield present.get(found[0].casefold(), found[0]), found

    def neighbours(self, name: str) -> list[str]:
        """The most similar names that are not the same product in another size."""
        own = set(words_of(name))

        def likeness(other: str) -> float:
            return len(own & self._words[other]) / len(own | self._words[other])

        near = nlargest(_NEIGHBOURS * 8, self._words, key=likeness)
        return [n for n in near if not self.names.find(name, Passage(n)).found][:_NEIGHBOURS]

    def masked(self, text: str) -> Words:
        """Its words, with one and the same word for every product."""
        words, kept, start = words_of(text), [], 0
        while start < len(words):
            ends = range(min(start + self._longest, len(words)), start, -1)
            end = next((end for end in ends if words[start:end] in self._spellings), None)
            kept.append(_ANY_PRODUCT if end else words[start])
            start = end or start + 1
        return tuple(kept)

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        return {name: words for name in self._folded if (words := set(words_of(name)))}

    @cached_property
    def _spellings(self) -> set[Words]:
        """Customers leave out the brand: "17 Pro" for "Nova 17 Pro"."""
        whole = set(map(words_of, self._folded))
        return whole | {words[1:] for words in whole if len(words) > 2}

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._spellings), default=0)
