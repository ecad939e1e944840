"""Fingerprints, keys and journal lines are stored. The values here are those of format 1."""

import json
from typing import get_args

import pytest

from orchestrator.core.reuse import ReuseMode
from orchestrator.corpus.loading import load
from orchestrator.gateway.stand_in import StandIn
from orchestrator.history.journal import Record, decode, encode
from orchestrator.history.migrations import lift_record
from tests.support.gateway import open_bench
from tests.support.provider import Provider
from tests.surface.collect import STORED

# ruff: noqa: E501
FINGERPRINTS = {
    "message: Hi": "31f3e0e41d836e98",
    """
    context: {language: es, items: [1, 2.5, null]}
    intent: buy
    page: /cart
    history: [{role: user, message: Earlier}]
    actions: [{name: add, description: Adds it, mock: added}]
    messages: [Too dear, {say: no, expect: {outcome: answer, tools: a, not_tools: [b]}}]
    always: {not_contains: free, not_mentions: Nova, not_matches: x+, max_latency_ms: 900}
    expect:
      reason: asked
      contains: [Cancel, é]
      mentions: Nova 17
      matches: a.c
      topic: cancel
      widget: form
      action: {name: add, input: {id: 7}}
      json: [{$.outcome: answer}, {path: $.text, label: l, startswith: A, less_than: 3}]
      criteria: It is polite
      metrics: {coherence: 4}
    rubric: [Asks why]
    check_catalog: false
    """: "3406b27db659b6cb",
    """
    customer: {persona: Terse, goal: A quote, max_turns: 6}
    always: {not_contains: guaranteed}
    rubric: Asks first
    """: "24b95a72280f6566",
    "call: bot:decide\ninput: {draft: It is $5}\nexpect: {returns: {ok: true}}": "f6b8d06f88ff15d7",
    "call: bot:decide\ninput: [1, two]": "e8ed804677764313",
    "contract: {url: '${URL}/p', method: POST, headers: {A: b}, body: [1], schema: s.json}": "dce1857ca4bcfe5f",
    "contract: {call: bot:export, input: 3, schema: {type: array}}": "51d8cfbc0f13a72b",
}


@pytest.mark.parametrize(("written", "fingerprint"), FINGERPRINTS.items(), ids=range(7))
def test_a_scenario_keeps_its_fingerprint(folder, written, fingerprint):
    lines = (line.removeprefix("    ") for line in written.splitlines())
    folder.write("s.json", "{}")
    folder.write("scenarios/a.yaml", "- name: one\n" + "".join(f"  {line}\n" for line in lines))
    _, corpus = load(folder.write("orchestrator.yaml", "bot: {python: 'bot:reply'}"))
    assert corpus.scenarios[0].fingerprint == fingerprint


SAID = [{"role": "user", "content": "Héllo at 10:30"}]
SCHEMA = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "number"}}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
KEYS = [
    (
        "openai/v1/chat/completions",
        {"messages": SAID, "tools": TOOLS, "user": "u1"},
        "5c7568b06fefd29f4c3b49a26f50555b1e837ae9dca4e0ecc5e93edc87418c44",
    ),
    (
        "openai/v1/chat/completions",
        {"messages": SAID, "stream": True, "max_tokens": 9},
        "361d990ee55348c92f17cc6776cb3868e42dbeae8c3221165edabf40843d8163",
    ),
    (
        "openai/v1/responses?api-version=1",
        {"input": SAID, "instructions": "Be brief"},
        "bd5c4b07bc257e7da349e0737b9abb81f9b8f25638235f5a354c41b2e222bdc3",
    ),
    (
        "openai/v1/embeddings",
        {"model": "text-embedding-3-small", "input": "a"},
        "5919b790900183740cb9172afa9eb66e3c204bd6d9bcee6343b1c66f52280fe8",
    ),
    (
        "anthropic/v1/messages",
        {"model": "claude-haiku-4-5", "messages": SAID},
        "b19b41915415bf0e5cb1ea70c6e4dd51d9cc0506063d906f4f388cd9a143d1a0",
    ),
    (
        "google/v1beta/models/gemini-2.5-flash:generateContent",
        {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        "bbaa6370346bcdaa5af355edf84f3dd3231aded6907a30352685590367f8559e",
    ),
]


@pytest.mark.parametrize(("path", "body", "key"), KEYS, ids=range(6))
async def test_a_request_keeps_its_key(path, body, key):
    # Who answers is part of the key, and unlike a loopback port a stand-in's hash can be fixed.
    names = ("openai", "anthropic", "google")
    settings = {
        "providers": {name: {"stand_in": "model:complete"} for name in names},
        "stand_ins": dict.fromkeys(names, StandIn(None, "a fixed hash")),
        "recordings": {"mask": [r"\d\d:\d\d"]},
    }
    with Provider() as provider:
        async with open_bench(provider, **settings) as bench:
            with bench.conversation(mode=ReuseMode.RECORDED_ONLY) as (call_log, env):
                headers = {"x-api-key": env["OPENAI_API_KEY"], "anthropic-version": "2023-06-01"}
                url, sent = f"{bench.gateway.url}/{path}", {"model": "gpt-4.1", **body}
                async with bench.http.post(url, json=sent, headers=headers):
                    pass
    assert call_log.cache_miss.request_key == key


def journal_lines():
    (run,) = (STORED / "home" / "runs").iterdir()
    lines = [json.loads(line) for line in (run / "journal.jsonl").read_bytes().splitlines()]
    started, planned = lines[:2]
    shard = {"index": 1, "count": 2, "plan_id": "p"}
    executor = {"scheduler": "tcp://127.0.0.1:8786", "gateway_host": "127.0.0.1"}
    return [
        *lines,
        {**started, "shard": shard, "resumes": ["earlier"]},
        {**planned, "request": {**planned["request"], "executor": executor, "shard": [1, 2]}},
        {"format": 1, "event": "leased", "usd": 0.5},
        {"format": 1, "event": "released", "hold": 3},
        {"format": 1, "event": "notice", "message": "Retry 1 of 3"},
    ]


def holds(now, then):
    """Whether every key and value of `then` is in `now`, which may have more keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_every_journal_line_is_written_as_it_was_read():
    lines = journal_lines()
    for line in lines:
        lift_record(line)
    records = list(decode((json.dumps(line).encode() for line in lines), *get_args(Record)))
    assert len({line["event"] for line in lines}) == 9
    for line, record in zip(lines, records, strict=True):
        assert holds(json.loads(encode(record)), line), line
