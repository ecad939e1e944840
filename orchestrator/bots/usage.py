"""The usage that a bot reports, from any provider's spelling into ours."""

import math
from collections.abc import Mapping
from typing import Any

from orchestrator.bots.protocol import BotError

INPUT = ("input_tokens", "prompt_tokens")
OUTPUT = ("output_tokens", "completion_tokens")
DETAILS = ("prompt_tokens_details", "input_tokens_details")
COUNTS = ("input_tokens", "output_tokens", "cached_tokens")
WRITES = ("cache_write_tokens", "cache_write_1h_tokens")  # the second is part of the first
DOLLARS = ("usd", "cost_usd", "costUsd", "usd_cost", "total_cost_usd", "total_cost", "cost")


def read_usage(reported: Any) -> dict[str, Any] | None:
    """input_tokens (the cached among them), output_tokens, cached_tokens.

    WRITES (also among the input), model and usd are there only if told.
    A list, with an entry for each model call of the turn, is added up. `calls` then keeps each
    one's counts, since a call's own length decides whether it is at a long-context rate.
    None if it comes to nothing, as it does when the bot never filled it in.
    """
    parts = [_one(part) for part in (reported if isinstance(reported, list) else [reported])]
    parts = [part for part in parts if any(part[figure] for figure in (*COUNTS, "usd"))]
    if not parts:
        return None
    total = _counts(parts)
    if len(parts) > 1:
        total["calls"] = [_counts([part]) for part in parts]
    models = {part["model"] for part in parts}
    priced = [part["usd"] for part in parts if part["usd"] is not None]
    if priced and len(priced) == len(parts):
        total["usd"] = sum(priced)
    elif priced or len(models) > 1:
        raise BotError("the entries of `usage` must all have `usd`, or else all have one `model`")
    if len(models) == 1 and None not in models:
        total["model"] = models.pop()
    return total


def _counts(parts: list[dict[str, Any]]) -> dict[str, Any]:
    sums = {count: sum(part[count] for part in parts) for count in (*COUNTS, *WRITES)}
    return {count: tokens for count, tokens in sums.items() if tokens or count in COUNTS}


def _one(usage: Any) -> dict[str, Any]:
    if not isinstance(usage, Mapping):
        raise BotError("`usage` must be a dict with input_tokens and output_tokens, or usd")
    # With the user's own key, OpenRouter's `cost` is only its fee.
    dollars = ["usd"] if usage.get("is_byok") else DOLLARS
    tokens_in, tokens_out, usd = (_figure(usage, *keys) for keys in (INPUT, OUTPUT, dollars))
    if usd is None and (tokens_in is None or tokens_out is None):
        raise BotError("`usage` needs both input_tokens and output_tokens, or usd")
    details = next((usage[key] for key in DETAILS if isinstance(usage.get(key), Mapping)), usage)
    # Anthropic counts these two outside input_tokens.
    read = _figure(usage, "cache_read_input_tokens") or 0
    written = _figure(usage, "cache_creation_input_tokens") or 0
    lifetimes = usage.get("cache_creation")
    for_an_hour = isinstance(lifetimes, Mapping) and _figure(lifetimes, "ephemeral_1h_input_tokens")
    all_input = (tokens_in or 0) + read + written
    cached = read or _figure(details, "cached_tokens") or 0
    if cached > all_input:
        raise BotError("`usage` has more cached_tokens than input_tokens, which includes them")
    if not isinstance(usage.get("model"), str | None):
        raise BotError("`usage.model` must be a string")
    return {
        "input_tokens": int(all_input),
        "output_tokens": int(tokens_out or 0),
        "cached_tokens": int(cached),
        "cache_write_tokens": int(written or _figure(details, "cache_write_tokens") or 0),
        "cache_write_1h_tokens": int(for_an_hour or 0),
        "model": usage.get("model"),
        "usd": usd,
    }


def _figure(usage: Mapping[str, Any], *keys: str) -> float | None:
    for key in keys:
        value = usage.get(key)
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise BotError(f"`usage.{key}` is {value!r}; make it a number")
        if not 0 <= value < math.inf:
            raise BotError(f"`usage.{key}` is {value!r}; it must be zero or more")
        return value
    return None
