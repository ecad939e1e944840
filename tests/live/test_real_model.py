"""The plumbing, against a real model. It is too weak to judge well, so no opinion is asserted."""

import json

import pytest

from tests.live.server import MODEL

CHAT = {"chat": {"system": "prompt.md", "temperature": 0}}
ASKS = {"name": "asks", "message": "What is the capital of France?", "expect": {"matches": r"\w"}}

# It does not ask for usage, so the gateway has to.
STREAMING_BOT = f"""
from openai import OpenAI

def reply(message):
    stream = OpenAI().chat.completions.create(
        model="{MODEL}", messages=[{{"role": "user", "content": message}}],
        max_tokens=12, temperature=0, stream=True,
    )
    pieces = [chunk.choices[0].delta.content for chunk in stream]
    return "|".join(filter(None, pieces))
"""


def run(project, *flags):
    done = project.cli("run", "--flow", "live", "--json", *flags)
    assert done.code in (0, 1, 4), done.text
    path = f".orchestrator/runs/{done.json['run_id']}/traces.jsonl"
    [trace] = map(json.loads, project.read(path).splitlines())
    print(json.dumps({key: trace[key] for key in ("turns", "findings")}, indent=1))
    return done, trace


def assert_metered_as_the_server_counted(done, trace, tap):
    sent, written = tap.tokens
    usages = [call["usage"] for call in trace["calls"]]
    assert sent and written and len(usages) == tap.calls
    assert (sum(u["input"] for u in usages), sum(u["output"] for u in usages)) == (sent, written)
    assert done.json["spent_by_basis"] == {"metered": pytest.approx((2 * sent + 8 * written) / 1e6)}


def assert_a_repeat_is_free(project, trace, tap):
    calls = tap.calls
    again, repeated = run(project)
    assert (again.json["spent_usd"], tap.calls) == (0, calls)
    assert again.json["results"][0]["reused"]
    assert said(repeated) == said(trace)


def said(trace):
    return [(turn["customer"], turn["reply"]["text"]) for turn in trace["turns"]]


def test_a_chat_bot(live, tap):
    project = live(CHAT, ASKS)
    done, trace = run(project)
    assert done.code == 0, done.text
    assert_metered_as_the_server_counted(done, trace, tap)
    assert_a_repeat_is_free(project, trace, tap)


def test_a_stream_through_the_official_sdk(live, tap):
    project = live({"python": "bot:reply"}, ASKS)
    project.write("bot.py", STREAMING_BOT)
    done, trace = run(project)
    assert done.code == 0, done.text
    assert b"text/event-stream" in tap.replies
    assert said(trace)[0][1].count("|") > 1
    assert_metered_as_the_server_counted(done, trace, tap)
    assert_a_repeat_is_free(project, trace, tap)


def test_nonsense_from_the_judge_is_errored(live, tap):
    # Scores for two metrics, as JSON with the right keys, are beyond this model.
    project = live(CHAT, {**ASKS, "expect": {"metrics": {"coherence": 0.5, "conciseness": 0.5}}})
    done, trace = run(project)
    [result] = done.json["results"]
    assert (done.code, result["status"]) == (4, "errored"), done.text
    assert result["failures"][0].startswith(("the judge's answer", "the judge gave no score"))
    assert done.json["spent_by_role"]["judge"] > 0
    assert_metered_as_the_server_counted(done, trace, tap)


def test_a_simulated_customer(live, tap):
    customer = {"persona": "Terse", "goal": "Ask the price of a phone", "max_turns": 2}
    project = live(CHAT, {"name": "shops", "customer": customer}, output_limit=120)
    done, trace = run(project)
    spent = done.json["spent_by_role"]
    assert spent["customer"] > 0 and spent["bot"] > 0, done.text
    assert done.json["results"][0]["status"] != "failed"
    assert_metered_as_the_server_counted(done, trace, tap)
