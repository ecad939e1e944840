"""Adds a scenario to a file as text, so that its comments, line endings and encoding stay."""

import re
import textwrap

from orchestrator.corpus.formats.fluxloop import inputs_in
from orchestrator.documents.problems import Problems
from orchestrator.documents.text import decode
from orchestrator.documents.yaml_reader import read_yaml

# The widest first: its opening bytes also read as the same letter in each narrower one.
_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_EMPTY_LIST = re.compile(r"^ *\[\s*\] *", re.MULTILINE)


def appended(content: bytes, file: str, item: str) -> bytes | None:
    """None if the file is in another tool's format, which that tool must still be able to read."""
    text = decode(content, file)
    documents = read_yaml(content, file, Problems())
    if any(not isinstance(each.value, list) or inputs_in(each) for each in documents):
        return None
    encoding = next((name for name in _ENCODINGS if _fits(content, name, text)), "utf-8")
    typed = content.decode(encoding)
    ending = re.search(r"\r\n|\r|\n", typed)
    if documents:
        last = documents[-1]
        lines = text.split("\n")[last.line - 1 :]
        block = re.match(r"( *)-(\s|$)", lines[0])
        if not last.value and len(_EMPTY_LIST.findall(typed)) == 1:
            typed = _EMPTY_LIST.sub("", typed)
        elif block and not any(re.match(r"(\.\.\.|---)(\s|$)", line) for line in lines):
            item = "\n" + textwrap.indent(item, block[1], lambda line: line != "\n")
        else:
            item = f"---\n{item}"
    if typed and not typed.endswith(("\n", "\r")):
        item = f"\n{item}"
    return (typed + item.replace("\n", ending[0] if ending else "\n")).encode(encoding)


def _fits(content: bytes, encoding: str, text: str) -> bool:
    opening = content[:16].decode(encoding, "replace").lstrip("\ufeff").replace("\r", "\n")
    return bool(text) and opening[:1] == text[:1]
