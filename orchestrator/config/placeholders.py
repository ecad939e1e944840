"""`{name}` in a request's template. Unlike `${VAR}`, it is filled for each request."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestrator.documents.scalars import Invalid
from orchestrator.errors import did_you_mean

# Doubled braces mean the same, as people are used to them.
PLACEHOLDER = re.compile(r"(?<!\$)\{(\{ *)?(?P<path>[A-Za-z_]\w*(?:\.[\w$-]+)*)(?(1) *\})\}")


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from (found["path"].partition(".")[0] for found in PLACEHOLDER.finditer(template))
    elif isinstance(template, Mapping | list):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from names_in(part)


def refuse_unknown(template: Any, known: Collection[str]) -> None:
    for name in names_in(template):
        if name not in known:
            fix = did_you_mean(name, known) or f"The placeholders here are {', '.join(known)}."
            raise Invalid(f"has an unknown placeholder {{{name}}}", fix)
    for name in _unquoted(template):
        if name.partition(".")[0] in known:
            raise Invalid(f"YAML reads {{{name}}} as a map", f'Put it in quotes: "{{{name}}}".')


def _unquoted(template: Any) -> Iterator[str]:
    if isinstance(template, Mapping) and list(template.values()) == [None]:
        yield from template
    elif isinstance(template, Mapping | list):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from _unquoted(part)
