"""The prices that can be checked against the catalog with no model.

Only a sentence that does nothing but price one product counts. "A repair for the Nova 17 is $199"
has a word too many, and is left to the judge.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

from orchestrator.catalog.rows import PRICE_COLUMN, Catalog, CatalogRow
from orchestrator.checks.text.amounts import amounts, plain_figures
from orchestrator.checks.text.reading import plain
from orchestrator.checks.words import UNITS, Words, words_of
from orchestrator.core.transcript import Finding
from orchestrator.judges.catalog import contradiction

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CURRENCY = r"\s*(?:[A-Z]{0,3}\s?[$€£¥]|[A-Z]{3})?\s*"
_PRICE_CELL = re.compile(rf"{_CURRENCY}(\d[\d.,' ]*?){_CURRENCY}")
_CURRENCIES = {"$": r"\$|usd|cad|aud", "€": "€|eur", "£": "£|gbp", "¥": "¥|jpy|cny"}
_PLAIN_WORDS = frozenset(
    (
        *UNITS,
        *("yes", "we", "have", "sell", "the", "our", "it", "s", "is", "and", "or", "of", "with"),
        *("costs", "price", "priced", "sells", "starts", "starting", "at", "for", "from"),
        *("in", "stock", "available", "now", "today", "currently", "only", "just"),
    )
)


def check_prices(
    turn: int, text: str, near: Sequence[CatalogRow], catalog: Catalog
) -> Iterator[Finding]:
    """A failed finding for each stated price that the catalog contradicts.

    `near` are the rows that were retrieved for the turn.
    """
    for sentence in map(str.strip, _SENTENCE_END.split(text)):
        stated, rest = amounts(plain(sentence))
        if not stated or sentence.endswith("?"):
            continue
        rows = _priced_by(words_of(rest), len(stated), near, catalog)
        for amount in stated:
            prices = [_prices(row, amount.currency) for row in rows]
            is_price = amount.value >= 0 and amount.currency in _CURRENCIES
            if is_price and rows and all(prices) and amount.value not in set().union(*prices):
                reason = f"{rows[0].name} does not cost {amount.currency}{amount.value:,}."
                yield contradiction(turn, sentence, rows[0], reason)


def _priced_by(
    words: Words, count: int, near: Sequence[CatalogRow], catalog: Catalog
) -> list[CatalogRow]:
    """The rows that a sentence prices; none unless that is all that it does."""
    named = (row.name for row in near if _without(words_of(row.name), words) is not None)
    name = max(named, key=lambda name: len(words_of(name)), default=None)
    if name is None:
        return []
    rows = catalog.named(name)
    rest = set(_without(words_of(name), words) or ()) - _PLAIN_WORDS
    # What is left may pick a variant: a size or a colour.
    variants = [(row, _variant_words(row)) for row in rows]
    if count == 1:
        if not any(rest <= own for _, own in variants):
            return []
        # A longer cell, such as "Small, Medium, Large" or "2 kg bag", could be meant as well.
        return [row for row in rows if rest <= set(words_of(" ; ".join(row.fields.values())))]
    return rows if rest <= {word for _, own in variants for word in own} else []


def _without(name: Words, words: Words) -> Words | None:
    for n in range(len(words) if name else 0):
        if words[n : n + len(name)] == name:
            return words[:n] + words[n + len(name) :]
    return None


def _variant_words(row: CatalogRow) -> set[str]:
    cells = (words_of(cell) for cell in row.fields.values() if cell != row.name)
    return {word for words in cells if len(words) <= 2 for word in words}


def _prices(row: CatalogRow, sign: str) -> set[Decimal]:
    """Every price that the row could mean. None if one is unclear or in another currency."""
    cells = {
        key: unicodedata.normalize("NFKC", cell)
        for key, cell in row.fields.items()
        if PRICE_COLUMN.search(key) and cell
    }
    stated = " ".join((*cells, *cells.values(), row.fields.get("currency", ""))).lower()
    signs = {each for each, pattern in _CURRENCIES.items() if re.search(pattern, stated)}
    if signs and sign not in signs:
        return set()
    prices = set()
    for key, cell in cells.items():
        found = _PRICE_CELL.fullmatch(cell)
        if found and (possible := _possible_amounts(found[1])):
            scale = 100 if re.search(r"(?<!per)cents?\b", key.lower()) else 1
            prices |= {price / scale for price in possible}
        elif any(map(str.isdigit, cell)):  # "#DIV/0!", "7.99E+02", "from 799"
            return set()
    return prices


def _possible_amounts(figure: str) -> set[Decimal]:
    """Each amount that a cell could mean. A database may write 799 as 799.000."""
    readings = (plain_figures(figure), figure.replace(",", "."))
    return {Decimal(each) for each in readings if re.fullmatch(r"\d+(\.\d+)?", each)}
