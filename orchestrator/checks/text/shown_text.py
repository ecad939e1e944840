"""The text that a chat window shows for Markdown, with any HTML in it."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARK = re.compile(r"[*_`~\[<>\\#|]|&\w+;")
# Emphasis that CommonMark leaves as it is, as in "**free **" and "__免费__配送".
_UNPARSED = re.compile(r"\*\*|__|~~")
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|</?([a-z][a-z0-9]*)[^<>]*>", re.IGNORECASE | re.DOTALL)
_TAG_GAPS = {
    "br": "\n",
    **dict.fromkeys(("td", "th", "sup"), " "),
    **dict.fromkeys(("p", "div", "li", "tr", "hr", "h1", "h2", "h3", "h4", "h5", "h6"), "\n\n"),
}


def render(text: str) -> str:
    """The text without its marks. A blank line or a list's marker stands between blocks."""
    if not _MARK.search(text):
        return text
    shown = "".join(_pieces(_parser().parse(text)))
    return re.sub(r"\n{3,}", "\n\n", shown).strip()


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A bot that indents its prose does not mean it as code.
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("code")


def _pieces(tokens: Iterable["Token"]) -> Iterator[str]:
    for token in tokens:
        match token.type:
            case "inline" | "image":
                yield from _pieces(token.children or ())
            case "text" | "text_special":
                yield _UNPARSED.sub("", token.content)
            case "code_inline":
                yield token.content
            case "fence":
                yield f"{token.content}\n"
            case "html_inline":
                yield _without_tags(token.content)
            case "html_block":
                yield _UNPARSED.sub("", html.unescape(_without_tags(token.content))) + "\n\n"
            case "softbreak" | "hardbreak" | "bullet_list_close" | "ordered_list_close":
                yield "\n"
            case "list_item_open":
                yield f"{token.info}{token.markup} "
            case "th_close" | "td_close":
                yield " | "
            case "paragraph_close" | "heading_close" | "tr_close":
                yield "\n" if token.hidden else "\n\n"


def _without_tags(markup: str) -> str:
    return _TAG.sub(lambda tag: _TAG_GAPS.get((tag[1] or "").lower(), ""), markup)
