"""The official SDKs, set up by nothing but the environment that a bot is given."""

import asyncio
import os
import threading
from unittest.mock import patch

import pytest

from orchestrator.gateway.tab import Tab
from tests.support.gateway import KEY, kinds, open_bench
from tests.support.provider import Answer

HI = [{"role": "user", "content": "hi"}]


def chat(stream):
    from openai import OpenAI

    with OpenAI() as client:
        reply = client.chat.completions.create(model="gpt-4.1", messages=HI, stream=stream)
        if stream:  # choices[0] fails on a usage chunk, which this bot did not ask for
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def responses(stream):
    from openai import OpenAI

    with OpenAI() as client:
        reply = client.responses.create(model="gpt-4.1", input="hi", stream=stream)
        if stream:
            return "".join(event.delta for event in reply if event.type.endswith("text.delta"))
        return reply.output_text


def claude(stream):
    from anthropic import Anthropic

    with Anthropic() as client:
        request = {"model": "claude-haiku-4-5", "max_tokens": 500, "messages": HI}
        if stream:
            with client.messages.stream(**request) as reply:
                return reply.get_final_text()
        return client.messages.create(**request).content[0].text


def gemini(stream):
    from google.genai import Client

    retrying = {"retry_options": {"attempts": 3, "initial_delay": 0.01}}
    with Client(http_options=retrying) as client:
        request = {"model": "gemini-2.5-flash", "contents": "hi"}
        if stream:
            return "".join(c.text or "" for c in client.models.generate_content_stream(**request))
        return client.models.generate_content(**request).text


async def run(bench, bot, *args):
    with bench.conversation() as (tab, env), patch.dict(os.environ, env):
        (result,) = await asyncio.gather(asyncio.to_thread(bot, *args), return_exceptions=True)
    await bench.gateway.drain(tab)
    return tab, result


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("bot", [chat, responses, claude, gemini])
async def test_the_total_is_the_providers_bill(bench, provider, bot, stream):
    written = 300 if bot is claude else 0
    usage = {"input": 1500, "cached": 800, "cache_write": written, "output": 120, "reasoning": 90}
    provider.script(Answer("Hello there, you", **usage))
    tab, text = await run(bench, bot, stream)
    assert (text, tab.faults) == ("Hello there, you", [])
    (call,) = tab.calls
    assert (call.usd, call.basis) == (provider.bill, "metered")
    assert (call.usage.input, call.usage.cached, call.usage.output) == (1500, 800, 120)


@pytest.mark.parametrize("bot", [chat, claude, gemini])
async def test_an_sdk_does_not_retry_a_refusal(provider, bot):
    async with open_bench(provider, cap="0.000001") as bench:
        tab, error = await run(bench, bot, False)
    assert "left of the $0.0000010 cap" in str(error)
    assert (kinds(tab), provider.requests) == (["cap"], [])


@pytest.mark.parametrize("bot", [chat, claude, gemini])
async def test_an_sdk_does_not_multiply_our_retries(bench, provider, bot):
    provider.answer = lambda request: Answer(status=503)
    tab, error = await run(bench, bot, False)
    assert "HTTP 503" in str(error)
    assert (kinds(tab), len(provider.requests), bench.guard.spent) == (["provider"], 4, 0)


@pytest.mark.parametrize("bot", [chat, responses, claude, gemini])
async def test_a_broken_stream_reaches_the_bot_as_an_error(bench, provider, bot):
    provider.script(Answer("one two three", disconnect=True))
    tab, error = await run(bench, bot, True)
    assert isinstance(error, Exception)
    assert (kinds(tab), [call.basis for call in tab.calls]) == (["provider"], ["estimated"])
    assert bench.guard.spent >= provider.bill


async def test_embeddings_are_metered_and_a_list_of_models_is_free(bench, provider):
    def bot():
        from openai import OpenAI

        with OpenAI() as client:
            client.models.list()
            return client.embeddings.create(model="text-embedding-3-small", input=["a", "b"]).data

    tab, vectors = await run(bench, bot)
    assert (len(vectors), [call.usd for call in tab.calls]) == (2, [provider.bill])
    assert [request.path for request in provider.requests] == ["/v1/models", "/v1/embeddings"]


async def test_azures_client_reaches_its_deployment(provider):
    def bot():
        from openai import AzureOpenAI

        with AzureOpenAI(api_version="2024-10-21") as client:
            return client.chat.completions.create(model="gpt-4.1", messages=HI)

    azure = {"base_url": f"{provider.url}/openai/v1", "api_key_env": "AZURE_OPENAI_API_KEY"}
    settings = {"model": "azure:gpt-4.1", "environment": {"AZURE_OPENAI_API_KEY": KEY}}
    async with open_bench(provider, providers={"azure": azure}, **settings) as bench:
        tab, _ = await run(bench, bot)
    (request,) = provider.requests
    assert request.path == "/openai/deployments/gpt-4.1/chat/completions"
    assert (request.query, request.headers["api-key"]) == ({"api-version": "2024-10-21"}, KEY)
    assert [(call.model, call.usd) for call in tab.calls] == [("azure:gpt-4.1", provider.bill)]


async def test_a_plain_client_reaches_the_bots_compatible_server_with_no_key(provider):
    provider.key = None
    settings = {"model": "local:gpt-4.1", "prices": {"local:gpt-4.1": {"input": 2, "output": 8}}}
    local = {"base_url": f"{provider.url}/api/v1/"}
    async with open_bench(provider, providers={"local": local}, **settings) as bench:
        tab, text = await run(bench, chat, False)
    assert [(r.path, r.key) for r in provider.requests] == [("/api/v1/chat/completions", None)]
    assert (text, tab.calls[0].usd) == ("You said: hi", provider.bill)


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_langchain_agent_with_a_tool(bench, provider, streaming):
    def bot():
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        def lookup_order(number: int) -> str:
            """Where an order is."""
            return f"order {number} has shipped"

        agent = create_agent(ChatOpenAI(model="gpt-4.1", streaming=streaming), [lookup_order])
        return agent.invoke({"messages": HI})["messages"][-1].content

    provider.script(Answer(tools=[("lookup_order", {"number": 7})]))
    tab, text = await run(bench, bot)
    assert (text, len(tab.calls)) == ("You said: order 7 has shipped", 2)
    assert sum(call.usd for call in tab.calls) == provider.bill


async def test_an_sdk_that_times_out_and_retries_pays_once(bench, provider):
    import openai

    gate, line, tab = threading.Event(), bench.gateway.line(), Tab("a")
    provider.script(Answer("slow", gate=gate))

    async def hurry_only_the_first(request):
        if request.headers["x-stainless-retry-count"] == "0":
            request.extensions["timeout"]["read"] = 0.3
        else:
            gate.set()

    http = openai.DefaultAsyncHttpxClient(event_hooks={"request": [hurry_only_the_first]})
    url = f"{bench.gateway.url}/v1"
    async with openai.AsyncOpenAI(base_url=url, api_key=line.token, http_client=http) as client:
        with line.serving(tab):
            reply = await client.chat.completions.create(model="gpt-4.1", messages=HI)
    assert (reply.choices[0].message.content, len(provider.requests)) == ("slow", 1)
    assert (tab.faults, [call.usd for call in tab.calls]) == ([], [provider.bill])
