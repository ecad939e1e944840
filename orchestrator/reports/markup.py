"""Text for GitHub's Markdown, where it must stay text."""

import re

from orchestrator.reports.text import one_line

# GitHub finds mentions, references, emoji and bare links after it has undone escapes, so only a
# zero-width space stops them. It also keeps a CI runner from reading `::error::` in a log.
_BREAK = "&#8203;"
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "$": "<span>$</span>", " ": "&#32;"}
_SPECIAL = re.compile(
    r"""
    (?P<entity> [<>&] | \$(?!\d) | ^[ ] )
    | (?P<escape> [\\`*\[\]|~] | (?<![^\W_])_ | _(?![^\W_]) | ^[-+=] )
    | (?P<number> ^\d+[.)](?=\s|$) )
    | (?P<hash> \# )
    | @ | :(?=[:/]|[\w+-]+:) | www(?=\.) | gh(?=-\d)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def markdown_text(text: str) -> str:
    """One line that renders as typed, in a paragraph, a list item or a table cell."""
    return _SPECIAL.sub(_disarmed, one_line(text))


def _disarmed(match: re.Match[str]) -> str:
    found = match[0]
    match match.lastgroup:
        case "entity":
            return _ENTITIES[found]
        case "escape":
            return f"\\{found}"
        case "number":
            return f"{found[:-1]}\\{found[-1]}"
        case "hash":
            return f"\\#{_BREAK}"
    return found + _BREAK
