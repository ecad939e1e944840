"""What models accept, where sending the wrong thing gets a request refused."""

import re

_OPENAI = re.compile(r"(ft:)?((chat)?gpt-(?!oss)|o\d($|[-:])|codex-)")
_OPENAI_HOST = re.compile(r"https://([^/]*\.)?(openai\.com|openai\.azure\.com)([:/]|$)")
# GPT-5.1 to 5.4 do not reason unless asked, and take a temperature while they do not.
_SAMPLING_GPT_5 = re.compile(r"gpt-5\.[1-4](?!\d)(?!.*-(pro|chat|codex))")
_REASONING = re.compile(r"o\d($|[-:])|gpt-([5-9]|chat)|codex-")
_FIXED_CLAUDE = re.compile(r"claude-([a-z]+-(4[-.][7-9]|[5-9])($|\D)|mythos|fable)")
# The first match wins. Newer models all accept more than anyone would set as a test's limit.
_MOST_OUTPUT = (
    (r"gpt-3\.?5|gpt-4-(turbo|\d+-preview)|gpt-4o-2024-05-13|claude-3-(haiku|sonnet|opus)", 4096),
    (r"claude-3[-.]5|gemini-(1\.5|2\.0)|deepseek-chat", 8192),
    (r"(chat)?gpt-4o|gpt-5[.\d]*-chat", 16_384),
    (r"gpt-4\.1|claude-opus-4(-[01]|-2025|$)", 32_000),
    (r"claude-|gemini-", 64_000),
    (r"o\d|gpt-[5-9]", 100_000),
)


def takes_temperature(model: str) -> bool:
    """`model` is a bare name or provider:model."""
    name = _family(model.partition(":")[2] or model)
    if _SAMPLING_GPT_5.match(name):
        return True
    return not (_REASONING.match(name) or _FIXED_CLAUDE.search(name))


def is_openai(name: str, base_url: str) -> bool:
    """Whether OpenAI's own rules apply: at its host, or to its models behind a proxy."""
    return bool(_OPENAI_HOST.match(base_url) or _OPENAI.match(name.lower()))


def acceptable_limit(name: str, limit: int) -> int:
    family = _family(name)
    return min(limit, next((most for rule, most in _MOST_OUTPUT if re.match(rule, family)), limit))


def shared_window(name: str) -> int | None:
    """The window of a model so small that a limit could overflow it, and be refused for that."""
    return 8192 if re.fullmatch(r"gpt-4(-0314|-0613)?", _family(name)) else None


def _family(name: str) -> str:
    return name.lower().rpartition("/")[2].removeprefix("ft:")
