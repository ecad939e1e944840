"""The records of a JSON or JSON Lines file, each with its line, whatever the file is called."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.documents.text import decode, read_bytes
from orchestrator.documents.tree import Located, describe
from orchestrator.documents.yaml_reader import MAX_DEPTH
from orchestrator.errors import BadInput, Diagnostic

_BETWEEN = re.compile(r"[\s,]*")
_WRAPPERS = ("conversations", "data")
# Half an emoji, as a logger leaves it when it cuts text short. No file can hold it as UTF-8.
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_records(path: Path) -> list[Located]:
    """The file's values, or the items of its only one if that is a list or wraps one."""
    file = str(path)
    text = decode(read_bytes(path, file), file)
    records = list(_values(text, file, 0, len(text)))
    if len(records) != 1:
        return records
    [only] = records
    if isinstance(only.value, list):
        return list(_values(text, file, text.index("[") + 1, text.rindex("]")))
    for key in _WRAPPERS if isinstance(only.value, dict) else ():
        if "messages" not in only.value and isinstance(only.value.get(key), list):
            opening = re.search(rf'"{key}"\s*:\s*(?=\[)', text)
            if opening and (found := _list_at(text, file, opening.end(), only.value[key])):
                return found
            return [Located(item, file, only.line) for item in only.value[key]]
    return records


def _list_at(text: str, file: str, start: int, expected: Any) -> list[Located] | None:
    value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    return list(_values(text, file, start + 1, end - 1)) if value == expected else None


def _values(text: str, file: str, start: int, stop: int) -> Iterator[Located]:
    decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
    line, counted = 1, 0
    while (gap := _BETWEEN.match(text, start)) and (start := gap.end()) < stop:
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, start = decoder.raw_decode(text, start)
            value = _mended(value, 0)
        except json.JSONDecodeError as error:
            fix = f"The record starts on line {line}." if error.lineno != line else None
            there = text[error.pos : error.pos + 20].partition("\n")[0]
            where = describe(there) if there else "the end of the line"
            message = f"not valid JSON: {error.msg.removesuffix(' at')} at {where}"
            raise BadInput(Diagnostic(message, file, error.lineno, fix)) from None
        except RecursionError:
            message = f"nested more than {MAX_DEPTH} levels deep"
            raise BadInput(Diagnostic(message, file, line)) from None
        except ValueError:
            raise BadInput(Diagnostic("holds a number too long to read", file, line)) from None
        yield Located(value, file, line)


def _mended(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {_mended(key, 0): _mended(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_mended(item, depth + 1) for item in value]
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value).replace("\r\n", "\n")
    return value
