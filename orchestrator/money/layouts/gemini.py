"""A generateContent request. Google publishes no layout, so this counts what it holds."""

from orchestrator.money.counters import Count
from orchestrator.money.loose import Json, compact, either_case, mapping, mappings, text

_MEDIA_PART = 258  # a small image, or one page


def count_contents(request: Json, count: Count) -> int:
    contents = request.get("contents")
    system = either_case(request, "systemInstruction")
    total = count(text(contents)) + count(text(system))
    for turn in mappings(contents) + mappings([contents, system]):
        parts = mappings(turn.get("parts")) + mappings([turn.get("parts")])
        total += 1 + sum(_part(part, count) for part in parts)
    for tool in mappings(request.get("tools")):
        total += sum(count(compact(f)) for f in mappings(either_case(tool, "functionDeclarations")))
    return total


def _part(part: Json, count: Count) -> int:
    if either_case(part, "inlineData") or either_case(part, "fileData"):
        return _MEDIA_PART
    exchange = mapping(either_case(part, "functionCall") or either_case(part, "functionResponse"))
    return count(compact(exchange) if exchange else text(part.get("text")))
