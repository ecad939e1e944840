"""JSON to a tree with lines, by the YAML reader, after escaping what YAML reads otherwise."""

import json
import re

from orchestrator.documents.problems import Problems
from orchestrator.documents.text import decode
from orchestrator.documents.tree import Located
from orchestrator.documents.yaml_reader import MAX_DEPTH, read_yaml
from orchestrator.errors import BadInput, Diagnostic

_UNLIKE_YAML = re.compile(
    r"\\\\|\\ud[89ab]..\\ud[c-f]..|[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", re.IGNORECASE
)


def read_json(content: bytes, file: str, problems: Problems) -> Located:
    text = decode(content, file)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        fix = "JSON takes double quotes, no comments, and no comma before a closing bracket."
        message = f"not valid JSON: {error.msg}" if text.strip() else "is empty"
        raise BadInput(Diagnostic(message, file, error.lineno, fix)) from None
    except RecursionError:
        message = f"nested more than {MAX_DEPTH} levels deep"
        raise BadInput(Diagnostic(message, file, 1, "Flatten it.")) from None
    return read_yaml(_UNLIKE_YAML.sub(_for_yaml, text).encode(), file, problems)[0]


def _for_yaml(found: re.Match[str]) -> str:
    if found[0] == "\t":
        return " "
    character = json.loads(f'"{found[0]}"')
    return f"\\U{ord(character):08X}"
