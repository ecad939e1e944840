"""A request that has no messages is priced like any other."""

import pytest

from orchestrator.core.reuse import ReuseMode
from tests.support.gateway import kinds, open_bench
from tests.support.provider import Provider

WORDS = "Where is the blue mug that I ordered last week? " * 20
CONTENT = {"content": {"parts": [{"text": WORDS}]}}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("google/v1beta/models/gemini-embedding-001:batchEmbedContents", {"requests": [CONTENT]}),
        ("google/v1beta/models/gemini-embedding-001:embedContent", CONTENT),
        (
            "openai/responses",
            {"model": "gpt-4.1", "prompt": {"id": "p", "variables": CONTENT}},
        ),
        ("openai/chat/completions", {"model": "gpt-4.1", "messages": [WORDS]}),
    ],
)
async def test_a_miss_has_its_input_tokens(tmp_path, path, body):
    with Provider() as provider:
        async with open_bench(provider, folder=tmp_path) as bench:
            with bench.conversation(mode=ReuseMode.RECORDED_ONLY) as (call_log, env):
                headers = {"authorization": f"Bearer {env['OPENAI_API_KEY']}"}
                await bench.http.post(f"{bench.gateway.url}/{path}", json=body, headers=headers)
    assert kinds(call_log) == ["unrecorded"]
    assert call_log.cache_miss.input_tokens > 0
