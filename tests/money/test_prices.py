import subprocess
import sys
from decimal import Decimal as D

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.budget import Budget, Price
from orchestrator.core.usage import Usage
from orchestrator.money.metering import ReportedUsage, UsageBound
from orchestrator.money.prices import PriceBook, Unpriced, UnreadablePrices

MINE = Price(input=D(1), cached_input=D("0.10"), output=D(4))
BOOK = PriceBook({"openai:mine": MINE, "local:free": Price(input=D(0), output=D(0))})
GPT, SONNET = "openai:gpt-4.1", "anthropic:claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("openai:mine", Usage(1000, cached=800), "0.00028"),
        ("openai:mine", Usage(1000, cache_write=800), "0.001"),
        ("openai:mine", Usage(100, cached=90, cache_write=90), "0.000019"),
        ("local:free", Usage(5000, 5000), "0"),
        (GPT, Usage(1000, 100, cached=800), "0.0016"),
        (GPT, Usage(1000, 100, terms={"service_tier": "priority"}), "0.0049"),
        (GPT, Usage(1000, 100, terms={"service_tier": "never-heard-of"}), "0.0049"),
        (SONNET, Usage(1000, cache_write=1000), "0.00375"),
        (SONNET, Usage(1000, 0, 0, 1000, {"cache_write_1h_tokens": 400}), "0.00465"),
        (SONNET, Usage(1000, details={"web_searches": 2}), "0.023"),
        (SONNET, Usage(200_000, 1000), "0.615"),
        (SONNET, Usage(200_001, 1000), "1.222506"),
        ("anthropic:claude-opus-5", Usage(1000, terms={"speed": "fast"}), "0.01"),
        ("anthropic:claude-opus-5", Usage(1000, terms={"inference_geo": "us"}), "0.0055"),
    ],
)
def test_cost(model, usage, usd):
    assert BOOK.cost(model, usage) == D(usd)


@pytest.mark.parametrize(
    "model",
    [
        "openai:my-model",
        "local:gpt-4.1",
        "google:gemma-3-27b-it",  # listed, with no rates
        "openai:whisper-1",  # priced by the minute
        "anthropic:claude-opus-4-10",  # starts like claude-opus-4-1
        "anthropic:claude-haiku-4-5-max",
        "google:gemini-2.5-pro-deep-think",
    ],
)
def test_unknown_is_never_zero(model):
    with pytest.raises(Unpriced, match=model):
        BOOK.cost(model, Usage(1, 1))
    with pytest.raises(Unpriced, match=model):
        BOOK.bound(model, UsageBound(1, 1))


def test_the_line_in_the_refusal_prices_the_model():
    with pytest.raises(Unpriced) as refusal:
        BOOK.dated("ollama:llama3:8b")
    lines = str(refusal.value).partition("\n")[2].replace("DOLLARS", "2")
    book = PriceBook(Budget.model_validate(yaml.safe_load(lines)).prices)
    assert book.cost("ollama:llama3:8b", Usage(500_000)) == 1


@pytest.mark.parametrize(
    ("model", "usage_bound", "gap"),
    [
        (
            "openai:gpt-4",
            UsageBound(1, 1, terms={"service_tier": "priority"}),
            "service_tier priority",
        ),
        (SONNET, UsageBound(1, 1, terms={"speed": "fast"}), "speed fast"),
        ("openai:gpt-4o-audio-preview", UsageBound(1, 1, kinds=frozenset({"audio"})), "audio"),
        ("openai:text-embedding-3-small", UsageBound(1, 1), "its output"),
    ],
)
def test_a_request_for_something_with_no_rate_is_refused(model, usage_bound, gap):
    with pytest.raises(Unpriced, match=gap):
        BOOK.bound(model, usage_bound)


@pytest.mark.parametrize(
    ("model", "url", "same_as"),
    [
        ("router:openai/gpt-4.1", "https://openrouter.ai/api/v1", "openrouter:openai/gpt-4.1"),
        (GPT, "http://127.0.0.1:8000/v1", GPT),
        ("work:gpt-4.1", "https://work.openai.azure.com", "azure:gpt-4.1"),
        ("anthropic:claude-sonnet-4-5-20250929", "", SONNET),
        ("anthropic:claude-sonnet-4-20250514", "", "anthropic:claude-sonnet-4-0"),
    ],
)
def test_a_model_is_found_by_host_or_by_name(model, url, same_as):
    book = PriceBook({}, {model.partition(":")[0]: url})
    assert book.cost(model, Usage(1000, 1000)) == BOOK.cost(same_as, Usage(1000, 1000)) > 0


@pytest.mark.parametrize(
    ("model", "reading", "usd"),
    [
        (GPT, ReportedUsage(Usage(5000), stated_usd=D(0)), "0.01"),
        (GPT, ReportedUsage(Usage(5000), stated_usd=D("0.5")), "0.5"),
        (GPT, ReportedUsage(Usage(5000), "some-alias"), "0.01"),
        ("openai:gpt-4o", ReportedUsage(Usage(1000), "gpt-4o-2024-05-13"), "0.005"),
        ("openai:mine", ReportedUsage(Usage(1000), "gpt-4.1-2025-04-14"), "0.001"),
        (
            SONNET,
            ReportedUsage(Usage(1000), side_calls=(("claude-opus-4-8", Usage(1000)),)),
            "0.008",
        ),
    ],
)
def test_bill(model, reading, usd):
    assert BOOK.bill(model, reading) == D(usd)


def test_a_reply_without_usage_is_not_billed_as_nothing():
    with pytest.raises(ValueError, match="without usage"):
        BOOK.bill(GPT, ReportedUsage())


@pytest.mark.parametrize(
    ("model", "usage_bound", "usd"),
    [
        ("openai:mine", UsageBound(1000, 1000), "0.005"),
        (GPT, UsageBound(1000, 1000, terms={"service_tier": "default"}), "0.01"),
        (GPT, UsageBound(1000, 1000), "0.0175"),  # the account's default may be priority
        ("openai:gpt-4", UsageBound(10, 0, open_input="a file"), "0.25803"),
    ],
)
def test_bound(model, usage_bound, usd):
    assert BOOK.bound(model, usage_bound) == D(usd)


@given(
    model=st.sampled_from([GPT, SONNET, "openai:gpt-5.6-sol"]),
    parts=st.lists(st.integers(0, 150_000), min_size=6, max_size=6),
    tier=st.sampled_from(["default", "flex", "priority"]),
)
def test_no_usage_within_a_bound_costs_more_than_its_hold(model, parts, tier):
    fresh, cached, brief, hour, output, unused = parts
    hour *= model == SONNET
    terms = {"inference_geo": "us"} if model == SONNET else {"service_tier": tier}
    whole = fresh + cached + brief + hour
    usage = Usage(whole, output, cached, brief + hour, {"cache_write_1h_tokens": hour}, terms)
    kinds = frozenset({"1h"} if hour else ())
    hold = BOOK.bound(model, UsageBound(whole + unused, output, kinds=kinds))
    assert BOOK.cost(model, usage) <= hold


def test_prices_say_where_they_come_from():
    assert BOOK.dated("openai:mine") == "price from budget.yaml"
    assert BOOK.dated(GPT).startswith("prices of genai-prices 0.")


def test_an_override_answers_without_loading_the_bundled_list():
    script = """
import sys, types, decimal
from orchestrator.money.prices import PriceBook
from orchestrator.money.metering import ReportedUsage, Usage, UsageBound
one = decimal.Decimal(1)
rates = types.SimpleNamespace(input=one, output=one, cached_input=None, cache_write=None)
book = PriceBook({"a:b": rates})
book.bound("a:b", UsageBound(1, 1, True))
book.bill("a:b", ReportedUsage(Usage(1), "c")), book.dated("a:b")
sys.exit("genai_prices" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_deployment_is_priced_as_the_model_that_it_serves():
    mini, usage = "azure:gpt-5.4-mini", Usage(1000, 100, cached=500)
    budget = Budget.model_validate({"prices": {"azure:gpt-4": mini, "azure:lost": "azure:nothing"}})
    book = PriceBook(budget.prices)
    assert budget.model_behind("azure:gpt-4") == book.model_behind("azure:gpt-4") == mini
    assert budget.model_behind(GPT) == GPT
    assert book.bound("azure:gpt-4", UsageBound(9, 9)) == BOOK.bound(mini, UsageBound(9, 9))
    for named in (None, "gpt-4", "gpt-5.4-mini-2026-03-17"):
        assert book.bill("azure:gpt-4", ReportedUsage(usage, named)) == D("0.0008625")
    with pytest.raises(Unpriced, match=r"azure:nothing \(which azure:lost is priced as\)"):
        book.cost("azure:lost", usage)


@pytest.mark.parametrize(
    ("model", "tier", "usd"),
    [
        (
            "gemini-3.1-pro-preview",
            "flex",
            "0.0066",
        ),  # the batch rates, which leave cache reads whole
        ("gemini-3.5-flash", "flex", "0.00495"),  # no batch rates are listed
        ("gemini-3.1-pro-preview", "priority", "0.02358"),
        ("gemini-4-neon", "priority", "0.029835"),  # listed, so not multiplied again
    ],
)
def test_geminis_tiers(model, tier, usd):
    terms = {"service_tier": tier}
    cost = BOOK.cost(f"google:{model}", Usage(1000, 1000, cached=500, terms=terms))
    assert cost == D(usd) <= BOOK.bound(f"google:{model}", UsageBound(1000, 1000, terms=terms))


def test_a_model_that_openrouters_list_lacks_has_its_makers_price():
    usage = Usage(1000, 1000)
    sol = BOOK.cost("openai:gpt-6.2-sol", usage)
    assert BOOK.cost("openrouter:openai/gpt-6.2-sol", usage) == sol
    for name in ("openai/gpt-6.2-sol-pro", "somebody/gpt-6.2-sol"):
        with pytest.raises(Unpriced):
            BOOK.cost(f"openrouter:{name}", usage)


def test_the_refusal_gives_every_way_to_a_price():
    with pytest.raises(Unpriced) as refusal:
        BOOK.dated("anthropic:claude-sonnet-9")
    assert "pip install -U genai-prices" in str(refusal.value)
    assert '"anthropic:claude-sonnet-9": anthropic:MODEL' in str(refusal.value)


@pytest.mark.slow
def test_every_listed_price_agrees_with_the_packages_own_arithmetic():
    from genai_prices.data import providers

    refusals = []
    for name in (f"{seller.id}:{model.id}" for seller in providers for model in seller.models):
        try:
            BOOK.dated(name)
        except Unpriced as error:
            refusals.append(error)
    assert [error.problem for error in refusals if isinstance(error, UnreadablePrices)] == []


@pytest.mark.parametrize("change", ["a method goes", "a rate is renamed", "the unit changes"])
def test_a_list_of_another_shape_gives_no_figure(monkeypatch, change):
    from genai_prices.types import ModelInfo

    from orchestrator.money import price_sources

    listed = price_sources._prices

    def reshaped(*when):
        if change == "the unit changes":
            return [(key, rate / 1000) for key, rate in listed(*when)]
        return [(key.replace("cache_read", "cached"), rate) for key, rate in listed(*when)]

    if change == "a method goes":
        monkeypatch.delattr(ModelInfo, "get_prices")
    else:
        monkeypatch.setattr(price_sources, "_prices", reshaped)
    with pytest.raises(UnreadablePrices, match=r"pip install 'genai-prices==0\.4\.\*'"):
        PriceBook({}).cost(GPT, Usage(1000))
