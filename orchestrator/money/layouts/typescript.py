"""OpenAI shows a model its tools as a TypeScript namespace, and bills for that text."""

from collections.abc import Iterable
from typing import Any

from orchestrator.money.loose import Json, compact, mapping, mappings, text

_DEEPEST = 4  # references within references; a tangle of them would multiply without end
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}


def namespace(functions: Iterable[Json]) -> str:
    lines = ["namespace functions {", ""]
    for function in functions:
        schema = mapping(function.get("parameters"))
        lines += _comment(function.get("description"))
        takes = f"_: {_type(schema, schema, ())}" if schema.get("properties") else ""
        lines += [f"type {text(function.get('name'))} = ({takes}) => any;", ""]
    return "\n".join([*lines, "} // namespace functions"])


def _comment(description: Any) -> list[str]:
    return [f"// {line.strip()}" for line in text(description).splitlines() if line.strip()]


def _type(schema: Json, root: Json, within: tuple[str, ...]) -> str:
    if reference := text(schema.get("$ref")):
        if reference in within or len(within) == _DEEPEST:
            return "any"
        target = root
        for step in reference.split("/")[1:]:
            target = mapping(target.get(step))
        return _type(target, root, (*within, reference))
    if options := mappings(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        return " | ".join(_type(option, root, within) for option in options)
    if isinstance(schema.get("enum"), list):
        return " | ".join(map(compact, schema["enum"]))
    if "const" in schema:
        return compact(schema["const"])
    kind = schema.get("type")
    if isinstance(kind, list):
        return " | ".join(_type({**schema, "type": text(one)}, root, within) for one in kind)
    if kind == "array":
        return f"{_type(mapping(schema.get('items')), root, within)}[]"
    if schema.get("properties"):
        return _object(schema, root, within)
    return kind if kind in ("object", "null") else _SCALARS.get(text(kind), "any")


def _object(schema: Json, root: Json, within: tuple[str, ...]) -> str:
    """On one line, unless a field has a comment."""
    required = schema.get("required")
    fields, lines = [], []
    for name, value in mapping(schema["properties"]).items():
        field = mapping(value)
        mark = "" if isinstance(required, list) and name in required else "?"
        default = field.get("default")
        note = "" if default is None else f" // default: {text(default) or compact(default)}"
        fields.append(f"{name}{mark}: {_type(field, root, within)}")
        lines += [*_comment(field.get("title")), *_comment(field.get("description"))]
        lines.append(f"{fields[-1]},{note}")
    if not any("//" in line for line in lines):
        return f"{{ {', '.join(fields)} }}"
    indent = "" if schema is root else "  "
    return "\n".join(["{", *(indent + line for line in lines), "}"])
