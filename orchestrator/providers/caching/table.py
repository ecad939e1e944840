"""The cache rules of each API format and model that has any."""

from orchestrator.providers.anthropic import Messages
from orchestrator.providers.caching.anthropic import AnthropicCache, RoutedClaudeCache
from orchestrator.providers.caching.openai import OpenAICache
from orchestrator.providers.caching.rules import CacheRules
from orchestrator.providers.openai.chat import ChatCompletions
from orchestrator.providers.openai.responses import Responses
from orchestrator.providers.protocol import ApiFormat

_RULES: dict[str, CacheRules] = {
    Messages.name: AnthropicCache(),
    ChatCompletions.name: OpenAICache("messages", "text"),
    Responses.name: OpenAICache("input", "input_text"),
}


def cache_rules(api_format: ApiFormat, model: str) -> CacheRules | None:
    """The rules for provider:model in this format. Claude needs marks in every format."""
    if "claude" not in model.lower() or api_format.name == Messages.name:
        return _RULES.get(api_format.name)
    is_routed = "anthropic/" in model and api_format.name == ChatCompletions.name
    return RoutedClaudeCache() if is_routed else None
