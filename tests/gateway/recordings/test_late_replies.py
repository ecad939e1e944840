import asyncio
import threading

import pytest

from orchestrator.gateway import desk
from tests.support.gateway import until
from tests.support.provider import Answer


@pytest.fixture
def gate(provider, bench):
    gate = threading.Event()
    provider.script(Answer("late", gate=gate))
    return gate


async def is_recorded(bench, **body):
    return (await bench.converse("flow/one", **body)).calls[0].reused


@pytest.mark.parametrize("retried", [False, True])
async def test_a_reply_is_recorded_only_if_it_is_collected(bench, provider, gate, retried):
    with bench.conversation() as (tab, env):
        asking = asyncio.create_task(bench.ask(env))
        await until(lambda: provider.requests)
        asking.cancel()
        await until(lambda: tab.faults)
        gate.set()
        await until(lambda: tab.calls)
        if retried:
            assert "late" in (await bench.ask(env))[1]
    await bench.gateway.drain(tab)
    assert await is_recorded(bench) == retried


async def test_a_reply_after_the_turn_timed_out_is_not_recorded(bench, provider, gate):
    with bench.conversation() as (tab, env):
        asking = asyncio.create_task(bench.ask(env))
        await until(lambda: provider.requests)
        tab.overdue = True
        gate.set()
        await asking
    assert not await is_recorded(bench)


@pytest.mark.parametrize(("stall", "by_choice"), [(60, True), (-1, False)])
async def test_a_stream_left_by_choice_is_recorded(bench, gate, monkeypatch, stall, by_choice):
    monkeypatch.setattr(desk, "STALL", stall)
    body = {"model": "gpt-4.1", "messages": [], "stream": True}
    with bench.conversation() as (tab, env):
        url = f"{env['OPENAI_BASE_URL']}/chat/completions"
        headers = {"authorization": f"Bearer {env['OPENAI_API_KEY']}"}
        response = await bench.http.post(url, json=body, headers=headers)
        await response.content.readline()
        response.close()
    await until(lambda: by_choice or tab.faults)
    asyncio.get_running_loop().call_later(0.02, gate.set)
    await bench.gateway.drain(tab)
    assert await is_recorded(bench, **body) == by_choice
