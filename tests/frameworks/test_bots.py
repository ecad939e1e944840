"""The main job, through the command line, on bots that import nothing of ours."""

import json
import textwrap
from pathlib import Path

import pytest

# What each framework must be seen to send, or its test would not cover what it is here for.
SENDS = {
    "agents": ['"type": "reasoning"', '"name": "transfer_to_plans"', '"off_topic"'],
    "langgraph": ['"tool_call_id"'],
    "pydantic-ai": ['"previous_response_id": "resp_'],
    "vercel": ['"type": "item_reference"', '"stream": true', '"summary": "auto"'],
}


def run(folder, provider, *options, code=0):
    """One run, which must end with this exit code and report exactly what it was billed."""
    before = provider.bill
    done = folder.cli("run", "--json", "--parallel", 2, *options)
    assert done.code == code, done.err
    assert provider.refused == []
    assert done.json["spent_usd"] == pytest.approx(float(provider.bill - before), abs=1e-9)
    assert set(done.json["spent_by_basis"]) <= {"metered"}
    return done.json


def statuses(report):
    return {result["id"]: result["status"] for result in report["results"]}


@pytest.mark.parametrize("name", SENDS)
def test_a_bot_passes_repeats_for_free_and_fails_on_a_broken_tool(project, provider, name):
    folder = project(name)

    smoke = run(folder, provider, "--smoke")
    assert statuses(smoke) == {"cancel/insists": "passed", "orders/tracks an order": "passed"}
    assert 0 < smoke["spent_usd"] < smoke["plan"]["cap_usd"] == 1
    sent = json.dumps([request.body for request in provider.requests])
    assert [text for text in SENDS[name] if text not in sent] == []

    flow = run(folder, provider, "--flow", "cancel")
    assert list(statuses(flow).values()) == ["passed"] * 3
    assert flow["spent_usd"] > 0

    paid_calls = len(provider.requests)
    repeat = run(folder, provider, "--smoke", "--flow", "cancel")
    assert statuses(repeat) == statuses(smoke) | statuses(flow)
    assert (repeat["spent_usd"], len(provider.requests)) == (0, paid_calls)

    tools = "vercel_server.mjs" if name == "vercel" else "shop.py"
    folder.replace(tools, "ORDERS.get(order_id)", 'ORDERS.get("#" + order_id)')
    broken = run(folder, provider, "--smoke", "--flow", "cancel", code=1)
    assert statuses(broken) == statuses(repeat) | {"orders/tracks an order": "failed"}
    (red,) = (result for result in broken["results"] if result["status"] == "failed")
    assert "has shipped" in red["failures"][0]
    assert red["spent_usd"] == broken["spent_usd"] > 0


@pytest.mark.parametrize("name", ["langgraph", "pydantic-ai"])
def test_a_bot_on_claude_passes_the_smoke_run_with_its_default_settings(
    project, provider, monkeypatch, name
):
    folder = project(name)
    monkeypatch.setenv("ANTHROPIC_API_KEY", provider.key)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    if name == "langgraph":
        folder.replace(
            "langgraph_bot.py",
            "langchain_openai import ChatOpenAI",
            "langchain_anthropic import ChatAnthropic",
        )
        folder.replace(
            "langgraph_bot.py",
            'ChatOpenAI(model="gpt-5.4-mini")',
            'ChatAnthropic(model="claude-sonnet-5-6")',
        )
    else:
        folder.replace(
            "pydantic_ai_bot.py", "openai-responses:gpt-6.2-sol", "anthropic:claude-sonnet-5-6"
        )
        folder.replace("pydantic_ai_bot.py", '{"openai_previous_response_id": "auto"}', "None")

    smoke = run(folder, provider, "--smoke")
    assert statuses(smoke) == {"cancel/insists": "passed", "orders/tracks an order": "passed"}
    assert 0 < smoke["spent_usd"] < smoke["plan"]["cap_usd"] == 1
    assert {(request.wire, request.limit) for request in provider.requests} == {
        ("anthropic", 16_000)
    }

    # Under the larger cap the limit is the framework's own, and the recordings still serve.
    provider.requests.clear()
    flow = run(folder, provider, "--flow", "cancel")
    assert list(statuses(flow).values()) == ["passed"] * 3
    assert flow["reused_calls"] > 0
    assert {request.limit for request in provider.requests} == {128_000}


@pytest.mark.parametrize(
    ("name", "topic", "receipt_topic"),
    [
        ("agents", "orders", "receipts"),
        ("langgraph", "assistant", None),
        ("pydantic-ai", "shop", "shop"),
    ],
)
def test_an_agent_needs_no_glue(project, provider, name, topic, receipt_topic):
    folder = project(name)
    assert len(folder.read("orchestrator.yaml").splitlines()) <= 5
    shared = Path(__file__).with_name("agent_scenarios.yaml").read_text()
    folder.write("scenarios/agent/shared.yaml", shared)
    own = [{"name": "topic", "message": "Where is A-17?", "expect": {"topic": topic}}]
    if receipt_topic:
        data = {"json": [{"$.json.total": 12.5}], "tool_sequence": [], "topic": receipt_topic}
        own.append({"name": "data", "message": "A receipt, please", "expect": data})
    if name == "agents":
        handoff = {"tools": "transfer_to_orders", "tool_sequence": "lookup_order"}
        inner = {"tool_sequence": ["ask_clerk", "cancel_plan"]}
        own.append({"name": "handoff", "message": "Where is A-17?", "expect": handoff})
        own.append({"name": "an agent in a tool", "message": "Ask the clerk", "expect": inner})
    folder.write("scenarios/agent/own.yaml", own)

    report = run(folder, provider, "--flow", "agent", "--parallel", 1, code=1)
    reds = {r["id"]: r for r in report["results"] if r["status"] != "passed"}
    assert {id: red["status"] for id, red in reds.items()} == {
        "agent/wrong tool": "failed",
        "agent/wrong ban": "failed",
        "agent/mistyped ban": "errored",
    }, reds
    assert len(report["results"]) == 7 + len(own)
    first_calls = [r.body for r in provider.requests if not r.body.get("previous_response_id")]
    assert all("phone shop" in json.dumps(body) for body in first_calls)


def test_a_tripped_guardrail_passes_every_fresh_attempt_and_repeats_for_free(project, provider):
    folder = project("agents")
    expect = {"outcome": "fallback", "reason": "relevance"}
    poems = [{"message": f"Write poem {n}", "expect": expect} for n in range(20)]
    folder.write("scenarios/guard.yaml", poems)
    # As in a smoke run: four conversations' holds must fit under $1 without waiting for each other.
    options = ("--flow", "guard", "--max-usd", 1, "--parallel", 4)

    fresh = run(folder, provider, *options)
    assert list(statuses(fresh).values()) == ["passed"] * 20
    assert fresh["reused_calls"] == 0
    assert {request.model for request in provider.requests} == {"gpt-5.4-mini", "gpt-6.1-terra"}

    paid_calls = len(provider.requests)
    repeat = run(folder, provider, *options)
    assert statuses(repeat) == statuses(fresh)
    assert (repeat["spent_usd"], len(provider.requests)) == (0, paid_calls)


@pytest.mark.parametrize("returned", ["config", "context, config"])
def test_a_returned_run_config_is_used(project, provider, returned):
    folder = project("agents")
    source = f"""
        from agents import Agent, RunConfig
        agent = Agent("desk", instructions=lambda run, _: f"Told {{run.context}}.")
        def make(context):
            config = RunConfig(model="gpt-6.2-sol")
            return {returned}
    """
    folder.write("desk.py", textwrap.dedent(source))
    folder.replace("orchestrator.yaml", "agents_bot:triage", "desk:agent\n  context: desk:make")
    case = {"message": "Hello", "context": {"name": "Ada"}, "expect": {"topic": "desk"}}
    folder.write("scenarios/desk.yaml", [case])
    run(folder, provider, "--flow", "desk")
    (request,) = provider.requests
    assert request.model == "gpt-6.2-sol"
    assert ("Ada" in request.body["instructions"]) == ("context" in returned)
