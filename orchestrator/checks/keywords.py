"""JSON Schema ignores a keyword that it does not know, so a misspelt one checks nothing."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from jsonschema import Draft7Validator, Draft201909Validator, Draft202012Validator
from jsonschema.protocols import Validator
from referencing.jsonschema import specification_with

_KEYWORDS = frozenset(
    {
        *Draft7Validator.META_SCHEMA["properties"],
        *Draft201909Validator.VALIDATORS,
        *Draft202012Validator.VALIDATORS,
        *("$defs", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
        *("minContains", "maxContains", "contentSchema", "deprecated", "writeOnly"),
        *("id", "example", "comment"),  # of older drafts, OpenAPI and custom
    }
)
_CLOSE = 0.75  # two swapped letters of four


def misspelt_keywords(schema: Any, kind: type[Validator]) -> Iterator[tuple[str, str]]:
    """Each with the keyword that it is close to. Names of fields and sample data are not read."""
    if not isinstance(schema, Mapping):
        return
    by_folded = {keyword.casefold(): keyword for keyword in _KEYWORDS}
    for key in schema:
        if key not in _KEYWORDS and not key.startswith(("x-", "_")):
            for near in get_close_matches(key.casefold(), by_folded, n=1, cutoff=_CLOSE):
                yield key, by_folded[near]
    for part in specification_with(kind.META_SCHEMA["$schema"]).subresources_of(schema):
        yield from misspelt_keywords(part, kind)
