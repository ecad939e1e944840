"""Fills in a tool's arguments from what has been said."""

import re

from .rules import has_words

PHONE = re.compile(
    r"\b(?:(?:nova|orbit|terra|zenith) \d+|\d\d(?= pro| mini))(?: (?:pro|max|mini|fold))*\b",
    re.IGNORECASE,
)
NUMBERS = {
    "storage_gb": r"(?<![$\d])(64|128|256|512|1024)(?!\d)",
    "months": r"\b(\d+)[ -]months?\b|^(\d\d?)$",
    "budget": r"\$(\d[\d,]*)",
    "deposit": r"\$(\d[\d,]*) (?:down|deposit|up front)",
    "percent": r"(\d+)%",
}


def read_value(name, schema, text):
    """The value that `text` gives for one parameter, or None."""
    if "enum" in schema:
        return next((value for value in schema["enum"] if has_words(text, str(value))), None)
    if name == "model":
        return next(iter(PHONE.findall(text)), None)
    if name == "models":
        phones = PHONE.findall(text)
        return phones if len(phones) > 1 else None
    if name in NUMBERS:
        found = re.search(NUMBERS[name], text)
        return found and int(found[found.lastindex].replace(",", ""))
    found = "pattern" in schema and re.search(schema["pattern"], text)
    return found[0] if found else None


def read_arguments(parameters, chat):
    """The latest word on each parameter wins, so a customer can correct themselves."""
    arguments = {}
    for name, schema in parameters.get("properties", {}).items():
        # A discount is what the assistant offered, not what the customer asked for.
        texts = chat.replies if name == "percent" else [chat.facts.get("viewing", ""), *chat.said]
        values = (read_value(name, schema, text) for text in reversed(texts))
        if (value := next((v for v in values if v is not None), None)) is not None:
            arguments[name] = value
    return arguments


def ask_for(schema):
    """From "The order number, a letter and four digits." to a question."""
    subject = re.split(r"[,.]", schema.get("description", "The details"))[0]
    return f"Could you tell me {subject[0].lower()}{subject[1:]}?"


def guess(schema):
    return schema["enum"][0] if "enum" in schema else "unknown"
