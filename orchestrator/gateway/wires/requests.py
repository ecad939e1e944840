"""The parts of preparing a request that all wires share."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.gateway.wires.protocol import Malformed
from orchestrator.money.loose import Json, compact, either_case, mapping, objects_in, parse, text
from orchestrator.money.metering import Demand

# A token is at least one byte, and JSON spends more bytes on a message than a provider's layout
# does tokens. What remains is text that the provider adds: a chat template, a tool preamble.
_HIDDEN_TOKENS = 256
_HIDDEN_TOOL_TOKENS = 1024
_BUILT_IN_TOOL_TOKENS = 5000
# The dearest image: eight tiles on gpt-4o-mini, at 5,667 tokens each and 2,833 more.
_IMAGE_TOKENS = 48_169
_TRACKING = frozenset(
    {"user", "metadata", "safety_identifier", "prompt_cache_key", "labels", "session_id"}
)
_SCHEMAS = ("tools", "functions", "response_format", "text", "output_config", "output_format")
_REFERENCES = ("previous_response_id", "conversation", "prompt", "container")
_REFERENCE_PARTS = ("file", "input_file", "item_reference", "container_upload", "video_url")
_OWN_TOOLS = ("function", "custom", "")


def load(body: bytes) -> dict[str, Any]:
    request = parse(body)
    if not isinstance(request, dict):
        raise Malformed("the request's body is not a JSON object")
    return request


def dump(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def model_of(request: Json) -> str:
    if name := text(request.get("model")):
        return name
    raise Malformed("the request names no model")


def whole_number(value: Any, field: str) -> int | None:
    """A limit or a count of choices. One that we misread would make the hold too small."""
    if value is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < 2**53 or value != int(value):
        raise Malformed(f"{field} must be a whole number, not {value!r}")
    return int(value)


def temperature_of(settings: Json) -> float | None:
    value: Any = settings.get("temperature")
    return float(value) if type(value) in (int, float) and abs(value) < 2**53 else None


def canonical(request: Json) -> dict[str, Any]:
    return {key: value for key, value in request.items() if key not in _TRACKING}


def terms_of(*sources: Json) -> dict[str, str]:
    names = ("service_tier", "speed", "inference_geo")
    return {n: source[n].lower() for source in sources for n in names if text(source.get(n))}


def demand_of(request: Json, output: int, terms: Mapping[str, str]) -> Demand:
    """Bounds the input of a request on any wire; their ways to attach media do not clash."""
    tokens = len(compact(request).encode(errors="surrogatepass")) + _hidden(request)
    referenced = any(request.get(key) for key in _REFERENCES)
    kinds = set()
    if either_case(request, "cachedContent"):
        referenced = True
        kinds |= {"audio", "video", "image"}
    if request.get("audio"):
        kinds.add("audio")
    for part in objects_in(request):
        if mapping(part.get("cache_control")).get("ttl") == "1h":
            kinds.add("1h")
    for part in objects_in([request.get(key) for key in ("messages", "input", "contents")]):
        kind, inline = _attachment(part)
        if kind is None:
            continue
        kinds |= {"audio", "video", "image"} if kind == "any" else {kind}
        if kind == "image" and inline:
            tokens += _IMAGE_TOKENS - len(inline)
        elif not (kind == "audio" and inline):  # a file's size says little of its tokens
            referenced = True
    return Demand(tokens, output, referenced, frozenset(kinds - {"file"}), terms)


def _hidden(request: Json) -> int:
    tools = request.get("tools")
    kinds = [text(mapping(tool).get("type")) for tool in tools] if isinstance(tools, list) else []
    built_in = sum(kind not in _OWN_TOOLS for kind in kinds)
    preamble = _HIDDEN_TOOL_TOKENS if any(request.get(key) for key in _SCHEMAS) else 0
    return _HIDDEN_TOKENS + preamble + built_in * _BUILT_IN_TOOL_TOKENS


def _attachment(part: Json) -> tuple[str | None, str]:
    """The kind of medium that a part carries, if any, and its data where that is inline."""
    kind = text(part.get("type"))
    if kind in ("image_url", "input_image", "computer_screenshot"):
        url = text(part.get("image_url")) or text(mapping(part.get("image_url")).get("url"))
        return "image", url if url.startswith("data:") else ""
    if kind == "input_audio":
        return "audio", text(mapping(part.get("input_audio")).get("data"))
    if kind in ("image", "document") and (source := mapping(part.get("source"))):
        if source.get("type") in ("text", "content"):
            return None, ""
        return ("image", text(source.get("data"))) if kind == "image" else ("file", "")
    if kind in _REFERENCE_PARTS:
        return "file", ""
    if kind == "reasoning" and not part.get("encrypted_content"):
        return "file", ""  # the provider looks the thinking up by its id
    if blob := mapping(part.get("inlineData") or part.get("inline_data")):
        medium = text(either_case(blob, "mimeType")).partition("/")[0]
        return medium if medium in ("image", "audio") else "any", text(blob.get("data"))
    return ("any" if part.get("fileData") or part.get("file_data") else None), ""
