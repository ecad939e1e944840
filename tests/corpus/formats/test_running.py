"""Other tools' files, run through the command line."""

import json

from tests.support.foreign import BUNDLE, CLASSIC, JUN
from tests.support.provider import Provider

FREE_BOT = "bot: {python: 'bot:reply', usd_per_turn: 0}"
ORDER_BOT = """
def reply(message):
    call = {"name": "Find", "input": {"id": "017"}, "output": {"total": 20, "code": "017"}}
    return {"text": "Order 017 ships today", "topic": "orders", "tool_calls": [call]}
"""
TEXT = "$.generatedData.outcome"
FIND = "$.generatedData.invokedActions[*][?(@.function.name == 'Find')].function"
TOTAL = f"{FIND}.output.total"
# kind, actual, operator, a value that passes, one that fails, and the failure's words
EVALUATIONS = [
    ("string", f"{FIND}.input.id", "equals", "017", "17", 'to equal "17", got "017"'),
    ("string", f"{FIND}.input.id", "equals", f"{FIND}.output.code", TEXT, f"to equal {TEXT}"),
    ("string", TEXT, "contains", "ships", "Ships", 'to contain "Ships"'),
    ("string", TEXT, "startswith", "Order", "today", 'to start with "today"'),
    ("string", "{sm.response}", "endswith", "today", "Order", 'to end with "Order"'),
    ("string", "$.generatedData.invokedActions", "contains", "Find", "Lose", 'to contain "Lose"'),
    ("string", TOTAL, "greater_than", "3", "100", "to be greater than 100, got 20"),
    ("numeric", TOTAL, "equals", "20.0", "21", "to equal 21, got 20"),
    ("numeric", TOTAL, "greater_than", "19", "20", "to be greater than 20, got 20"),
    ("numeric", TOTAL, "greater_than_or_equal", "20", "21", "to be at least 21, got 20"),
    ("numeric", TOTAL, "less_than", "21", "20", "to be less than 20, got 20"),
    ("numeric", TOTAL, "less_than_or_equal", "20", "19.5", "to be at most 19.5, got 20"),
]


def case(utterance, kind, actual, operator, expected):
    given = {"operator": operator, "actual": actual, "expected": expected}
    parameters = [{"name": k, "value": v, "isReference": v[0] == "$"} for k, v in given.items()]
    evaluation = {"name": f"{kind}_comparison", "parameters": parameters}
    return {"utterance": utterance, "expectedTopic": "orders", "customEvaluations": [evaluation]}


def run(folder, *arguments, **options):
    done = folder.cli("run", *arguments, "--parallel", 1, "--json", **options)
    return done.code, {result["name"]: result for result in done.json["results"]}


def test_custom_evaluations_pass_and_fail_for_their_own_reason(folder):
    cases = [
        case("nothing", "string", f"{FIND}.input.absent", "equals", "a"),
        case("lost", "string", "{gs.response.other}", "equals", "a"),
    ]
    for n, (kind, actual, operator, good, bad, _) in enumerate(EVALUATIONS):
        cases += [case(f"good {n}", kind, actual, operator, good)]
        cases += [case(f"bad {n}", kind, actual, operator, bad)]
    folder.write("orchestrator.yaml", FREE_BOT)
    folder.write("bot.py", ORDER_BOT)
    code, results = run(folder, folder.write("spec.yaml", {"name": "S", "testCases": cases}))
    assert code == 1
    for n, (*_, words) in enumerate(EVALUATIONS):
        assert results[f"S: good {n}"]["status"] == "passed"
        [failure] = results[f"S: bad {n}"]["failures"]
        assert words in failure
    assert results["S: nothing"]["status"] == "failed"
    assert "matches nothing" in results["S: nothing"]["failures"][0]
    assert results["S: lost"]["status"] in ("failed", "errored")
    assert "Agentforce's own state" in results["S: lost"]["failures"][0]


def test_history_is_injected_and_one_turn_is_paid(folder):
    folder.write("spec.yaml", CLASSIC.split("    expectedTopic")[0] + CLASSIC.split("017}]\n")[1])
    folder.write("prompt.md", "Be brief.")
    with Provider() as provider:
        bot = {"chat": {"system": "prompt.md"}, "model": "openai:gpt-4.1"}
        providers = {"openai": {"base_url": provider.openai_url}}
        folder.write("orchestrator.yaml", {"bot": bot, "providers": providers})
        code, _ = run(folder, "spec.yaml", env={"OPENAI_API_KEY": "test"})
    [request] = provider.requests
    assert code == 0
    assert [m["content"] for m in request.body["messages"][1:]] == ["hi", "Hello!", "no"]


JUN_BOT = """
import json

def reply(message, session):
    with open("seen.jsonl", "a") as log:
        print(json.dumps([message, vars(session)]), file=log)
    if message == "a person":
        return {"text": "One moment", "outcome": "handoff"}
    if message == "hello":
        return {"text": "Hello", "tool_calls": []}
    action = {"name": "pause", "input": {"months": " 2 ", "undeclared": 1}}
    calls = [{"name": "extra"}, {"name": "plan"}]
    return {"text": "Pause?", "action": action, "tool_calls": calls, "widgets": ["card"]}
"""
MORE_JUN = """\
- {name: an action is no answer, message: x, actions: &a [{name: pause, description: d}],
   expect: {outcome: answer}}
- {name: last turn only, messages: [x, hello], actions: *a, expect: {tools: [plan]}}
- {name: handoff ends it, messages: [a person, unsent], expect: {outcome: handoff}}
- {name: message wins, message: hello, messages: [unsent]}
"""


def test_a_jun_file_has_juns_meaning(folder):
    folder.write("orchestrator.yaml", FREE_BOT)
    folder.write("bot.py", JUN_BOT)
    _, results = run(folder, folder.write("tests/cancel.yaml", JUN + MORE_JUN))
    assert {name: result["failures"] for name, result in results.items() if result["failures"]} == {
        "an action is no answer": ["expected outcome answer, got action"],
        "last turn only": ["expected a call to plan (no tools called)"],
    }
    passed = {name for name, result in results.items() if result["status"] == "passed"}
    assert passed == {"case 1", "handoff ends it", "message wins"}
    seen = dict(map(json.loads, folder.read("seen.jsonl").splitlines()))
    assert "unsent" not in seen
    last = seen["256"]
    assert (last["intent"], last["page"], last["actions"][0]["key"]) == ("cancel", "/account", "a")
    assert "paused" in json.dumps(last["history"]) and "mock" not in last["actions"][0]


def test_a_fluxloop_run_writes_fluxloops_fields(folder):
    runner = {"target": "agent:Agent.run", "type": "python-function", "python_path": ["src"]}
    folder.write("fluxloop.yaml", {"runner": runner, "test": {"iterations": 2}})
    folder.write(
        "src/agent.py",
        """
        class Agent:
            async def run(self, context, input_text):
                yield f"{input_text} x{context['seats']}"
        """,
    )
    run(folder, folder.write("b.json", BUNDLE), "--config", "fluxloop.yaml", "--output-dir", "out")
    summary = json.loads(folder.read("out/summary.json"))
    counts = [summary[key] for key in ("total_inputs", "total_runs", "successful", "failed")]
    assert (summary["bundle_id"], counts) == ("b-7", [2, 4, 2, 2])
    assert summary["test_id"] and summary["avg_duration_ms"] > 0
    assert summary["started_at"] <= summary["completed_at"]
    rows = [json.loads(line) for line in folder.read("out/results.jsonl").splitlines()]
    keys = ("input_id", "iteration", "persona", "input", "output", "success")
    assert {tuple(row[key] for key in keys) for row in rows if row["duration_ms"] >= 0} == {
        *(("first", n, "novice", "hi 😀", "hi 😀 x2", True) for n in (0, 1)),
        *(("2", n, None, "017", None, False) for n in (0, 1)),
    }
