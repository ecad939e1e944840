"""A YAML syntax error, with its likely cause."""

import re

import yaml

from orchestrator.errors import Diagnostic

_UNPRINTABLE = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"

# The first pattern that the offending line matches gives the fix.
_BY_LINE = (
    (r"^(<{7}|={7}|>{7})", "Resolve the merge conflict."),
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"(^ *|:|-)[\u00a0\u2000-\u200b\u3000]", "Retype this line's no-break or wide space."),
    (r"^```", "Remove the Markdown fence."),
    (r"^\s*(expect|always):\s*($|#|\{.*\})", "Line this key up with `name` and `messages`."),
    (r"[\[{][^\"']*\$\{", 'Inside [...] or {...}, put "${VAR}" in quotes.'),
)
_BY_PROBLEM = (
    ("nesting depth", "It is too many levels deep: flatten it."),
    ("escape", "Put text that has backslashes in 'single quotes'."),
    ("mapping values", "Check the indentation, and put text that holds `: ` in quotes."),
    ("quoted scalar", "Close the quote."),
    ("flow", "Close the bracket, and put text that holds any of , ? : [ ] { } in quotes."),
    ("cannot start any token", "Put text that starts with @, ` or % in quotes."),
    ("alias", "Put text that starts with * in quotes."),
)
_OTHERWISE = "Check the indentation, and put text that starts with punctuation in quotes."


def explain(error: Exception, text: str, file: str) -> Diagnostic:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        if found := re.search(_UNPRINTABLE, text):
            message = f"not valid YAML: control character U+{ord(found[0]):04X}"
            return Diagnostic(message, file, text.count("\n", 0, found.start()) + 1, "Remove it.")
        return Diagnostic(f"not valid YAML: {error}", file)
    lines = text.rstrip("\n").split("\n")
    said = " ".join(filter(None, (error.problem, error.context)))
    mark = error.problem_mark
    # An unclosed quote or bracket, or a key with no colon, is noticed lines after its cause.
    if error.context_mark and re.search("quoted scalar|flow [sm]|simple key", said):
        mark = error.context_mark
    number = min(mark.line + 1, len(lines))
    fixes = [fix for pattern, fix in _BY_LINE if re.search(pattern, lines[number - 1][:500])]
    # A key with a no-break space after it is read as text, which runs on into the next line.
    if number > 1 and re.match(r"[ -]*\w+:\u00a0", lines[number - 2]):
        number, fixes = number - 1, ["Retype the no-break space after the colon."]
    fixes += [fix for words, fix in _BY_PROBLEM if words in said]
    return Diagnostic(f"not valid YAML: {said}", file, number, (*fixes, _OTHERWISE)[0])
