"""Replaces e-mail addresses and phone numbers with ones that are reserved for fiction.

A placeholder such as [email] would send the bot down another path: it would ask again.
"""

import re
from typing import Any

from orchestrator.checks.text.amounts import without_prices
from orchestrator.core.secrets import hidden

_EMAIL = re.compile(
    r"(?<![\w.+%-])\w[\w.+%'-]{0,63}(?:@|%40|＠| ?[\[(]at[\])] ?)(?:[\w-]+\.)+[^\W\d_]{2,}"
)
_GAP = r"[ \u00a0\u202f./\u2010-\u2015-]"
_NUMBER = re.compile(rf"(?<![\dA-Za-z])\(?[+＋]? ?\(?\d+(?:(?:\) ?-?|{_GAP}?\(| - |{_GAP})\d+)*")
_PIECE = re.compile(r"\(?[+＋]?\(?\d[^ /]*")
_DATE_OR_ADDRESS = re.compile(
    r"""(?<![\d./-]) (?: (?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d                     # dates
                      | [0-3]?\d([-/.])[0-3]?\d\2(?:19|20)?\d\d
                      | \d{1,3}(?:\.\d{1,3}){3}(?<!\.\d{3})                       # an IP address
                      | \d{1,2}:\d\d(?::\d\d)? ) (?![-/.]?\d)                     # a time
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The nearer of these words before a number says what it is.
_CUE = re.compile(
    r"""(?P<phone> phone|t[eé]l[eé]?fon|mobil|m[oó]vil|celular|whatsapp|电话|電話|手机|전화|телефон
          | \b(?:t[eé]l|cell|call|text|ring|reach|fax|sms|handy|ll[aá]ma\w*|my\ number)\b )
      | \b(?:order|invoice|tracking|ref|reference|ticket|case|booking|sku|serial|imei|isbn|account
          |pedido|orden|factura|commande|bestell\w*|price|total|costs?|precio)s?\b | \#""",
    re.VERBOSE | re.IGNORECASE,
)
_NORTH_AMERICAN = re.compile(r"(?<![\d.-])(1\D?)?\(?[2-9]\d\d\D{1,2}\d{3}[.-]\d{4}(?![.-]?\d)")
_NEAR = 30  # characters
_MOST_DIGITS = 15  # E.164


class Masker:
    """Masks e-mail addresses and phone numbers. The same one always gets the same replacement."""

    def __init__(self) -> None:
        self.emails: dict[str, str] = {}
        self.phones: dict[str, str] = {}

    def text(self, text: str, asked: str = "") -> str:
        """Masks text, secrets too. `asked` is the question that it answers, or its key."""
        text = _EMAIL.sub(self._email, hidden(text))
        # Dates and prices are blanked for the search, so that none is taken as part of a number.
        searched = _DATE_OR_ADDRESS.sub(lambda found: "\0" * len(found[0]), text)
        searched = without_prices(searched, "\0")
        parts, done = [], 0
        for run in _NUMBER.finditer(searched):
            for start, end in _numbers_in(run):
                if self._is_phone(text[start:end], text[max(start - _NEAR, 0) : start], asked):
                    parts += [text[done:start], self._phone(text[start:end])]
                    done = end
        return "".join(parts) + text[done:]

    def data(self, value: Any, key: str = "") -> Any:
        """Masks the keys and values of JSON-like data."""
        if isinstance(value, dict):
            return {self.text(name): self.data(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, key) for item in value]
        if type(value) not in (str, int):
            return value
        masked = self.text(str(value), re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", key))
        return value if masked == str(value) else masked

    def _email(self, found: re.Match[str]) -> str:
        return self.emails.setdefault(
            found[0].casefold(), f"customer{len(self.emails) + 1}@example.com"
        )

    def _phone(self, number: str) -> str:
        return self.phones.setdefault(
            _digits(number), f"+1 202-555-01{(len(self.phones) + 1) % 100:02}"
        )

    def _is_phone(self, number: str, before: str, asked: str) -> bool:
        digits = _digits(number)
        if not 7 <= len(digits) <= _MOST_DIGITS + 2 * digits.startswith("00"):
            return False
        if digits in self.phones or number.lstrip("(")[0] in "+＋":
            return True
        if re.search(r"[A-Za-z][-_]$", before):  # the tail of a code, such as ORD-2024-000123
            return False
        if _NORTH_AMERICAN.fullmatch(number) and not re.search(r"(#|order\W*)$", before, re.I):
            return True
        if cues := list(_CUE.finditer(before)):
            return bool(cues[-1]["phone"]) or (
                cues[-1].end() < len(before) - 12 and _looks_like_phone(number)
            )
        if cues := list(_CUE.finditer(asked)):
            return any(cue["phone"] for cue in cues) or (
                " " in number and _looks_like_phone(number)
            )
        return _looks_like_phone(number)


def _looks_like_phone(number: str) -> bool:
    """Whether it is written like a phone number: in groups, or with a trunk prefix."""
    digits, groups = _digits(number), re.findall(r"\d+", number)
    if re.match("00[1-9]", digits):
        return len(digits) >= 11
    if len(groups) == 1:
        return bool(re.fullmatch(r"0[1-9]\d{8,9}", digits))
    starts_with_year = re.fullmatch(r"(19|20)\d\d", groups[0])
    return 9 <= len(digits) <= 12 and not starts_with_year


def _numbers_in(run: re.Match[str]) -> list[tuple[int, int]]:
    """The span of each number in a run of digits, where a space or a slash may part several."""
    spans: list[tuple[int, int]] = []
    text = run.string
    start = run.end() - len(run[0].lstrip(" ") if ")" in run[0] else run[0].lstrip("( "))
    is_international = re.match(r"[( ]*([+＋]|00)", run[0])
    if not is_international and (found := list(_NORTH_AMERICAN.finditer(text, start, run.end()))):
        return [each.span() for each in found]
    is_one = len(_digits(run[0])) <= _MOST_DIGITS + 2 * run[0].strip().startswith("00")
    if is_one or not re.search(r"[-.()+]|^ ?0", run[0]):
        return [(start, run.end())]
    for piece in _PIECE.finditer(text, start, run.end()):
        if spans and len(_digits(text[slice(*spans[-1])])) < 10:
            spans[-1] = spans[-1][0], piece.end()
        else:
            spans.append(piece.span())
    return spans


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)
