"""A request that has no messages is priced like any other."""

import pytest

from orchestrator.core.reuse import ReuseMode
from tests.support.gateway import kinds, open_bench
from tests.support.paid import scenario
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


EMBEDDING_BOT = """
import json, os, urllib.request

def reply(message, session):
    text = ("query: " if message == "search" else "") + message
    request = urllib.request.Request(
        os.environ["GOOGLE_GEMINI_BASE_URL"]
        + "/v1beta/models/gemini-embedding-001:batchEmbedContents",
        json.dumps({"requests": [{"content": {"parts": [{"text": text}]}}]}).encode(),
        {"x-goog-api-key": os.environ["GEMINI_API_KEY"], "content-type": "application/json"},
    )
    assert json.load(urllib.request.urlopen(request))["embeddings"]
    return message
"""


def test_affected_pays_for_the_scenario_whose_embedding_changed(paid):
    paid.write("bot.py", EMBEDDING_BOT)
    paid.write(".env", "GEMINI_API_KEY=a-key-for-the-loopback-provider\n")
    paid.configure(bot={"repeatable": True}, providers={"google": {"base_url": paid.provider.url}})
    paid.budget({"change": 0.5}, prices={"google:gemini-embedding-001": {"input": 1, "output": 0}})
    paid.flow("a", scenario("search", "search"), scenario("other"))
    paid.commit()
    assert paid.run(flow="a").verdict == "passed"
    paid.replace("bot.py", "query: ", "find: ")
    done = paid.cli("run", "--affected", "--base", "HEAD", "--yes")
    assert (done.code, len(paid.provider.requests)) == (0, 3), done.text
