import json

import pytest
import yaml
from typer.testing import CliRunner

from orchestrator.cli import new as command
from orchestrator.cli.app import app
from tests.support.paid import scenario

MODELS = {"customer": "openai:gpt-4.1-mini"}
VARIANTS = [{"persona": "terse", "text": "no"}, {"persona": "polite", "text": "Cancel, please"}]


@pytest.fixture
def new(paid, monkeypatch):
    monkeypatch.chdir(paid.root)
    paid.configure(models=MODELS)
    paid.flow("cancel", scenario("asks", "Cancel it", context={"language": "en"}))
    return lambda *args, typed=None: CliRunner().invoke(app, ["new", *args], input=typed)


def last_of(paid, flow):
    return yaml.safe_load(paid.read(f"scenarios/{flow}.yaml"))[-1]


def test_from_flags(paid, new):
    made = new(
        "cancel/says no", "-m", "no", "-m", "10:30", "--contains", "017", "--smoke", "--json"
    )
    assert (made.exit_code, json.loads(made.stdout)["corpus_turns"]) == (0, 3)
    assert last_of(paid, "cancel") == {
        "name": "says no",
        "smoke": True,
        "messages": ["no", "10:30"],
        "expect": {"contains": ["017"]},
    }


def test_step_by_step_asks_again_after_a_wrong_answer(paid, new, monkeypatch):
    monkeypatch.setattr(command, "can_prompt", lambda as_json: True)
    answers = ["cancel", "asks", "insists", "a-no", "", "no", "", "maybe", "answer", "a", "b"]
    made = new(typed="\n".join([*answers, "", "", "", "", ""]))
    assert made.exit_code == 0
    assert "already a scenario cancel/asks" in made.output
    assert last_of(paid, "cancel") == {
        "name": "insists",
        "mechanism": "a-no",
        "messages": ["no"],
        "expect": {"outcome": "answer", "contains": ["a", "b"]},
    }


def test_from_a_log(paid, new):
    messages = [
        {"role": "assistant", "content": "Hello, ana@mail.example"},
        {"role": "user", "content": "ana@mail.example, order 100234567, $1,299.00"},
        {"role": "assistant", "content": "Your phone number?"},
        {"role": "user", "content": "4155552671"},
        {"role": "assistant", "content": "Done", "tool_calls": [{"function": {"name": "note"}}]},
    ]
    log = [{"id": i, "messages": messages, "context": {"mail": "ana@mail.example"}} for i in "ab"]
    paid.write("log.json", json.dumps(log))
    assert "--conversation ID: a, b" in new("--from", "log.json").output
    assert new("--from", "log.json", "--conversation", "b").exit_code == 0
    assert last_of(paid, "general") == {
        "name": "customer1@example.com, order 100234567, $1,299.00",
        "context": {"mail": "customer1@example.com"},
        "history": [{"role": "agent", "message": "Hello, customer1@example.com"}],
        "messages": ["customer1@example.com, order 100234567, $1,299.00", "+1 202-555-0101"],
        "expect": {"tools": ["note"]},
    }


def test_variants_are_priced_paid_for_and_load_as_observations(paid, new):
    paid.provider.script(f"```json\n{json.dumps({'variants': VARIANTS * 2})}\n```")
    made = new("--vary", "asks", "--count", "3", "--json")
    result = json.loads(made.stdout)
    assert (made.exit_code, result["variants"]) == (0, VARIANTS)
    assert result["spent_usd"] == float(paid.provider.bill) > 0
    assert made.stderr.startswith("Writing the variants: ~$")
    assert "2 different variants of the 3" in made.stderr
    first = json.loads(paid.read("bundles/cancel-asks.json"))["inputs"][0]
    assert first == {"id": "variant-1", **VARIANTS[0], "context": {"language": "en"}}
    assert [s.tier for s in paid.plan(paths=[result["file"]]).scenarios] == ["observation"] * 2


@pytest.mark.parametrize(
    "answer", ["Sorry.", "[]", '{"variants": ["a"]}', '[{"persona": "a", "text": "Cancel it"}]']
)
def test_nonsense_writes_no_bundle(paid, new, answer):
    paid.provider.script(answer)
    made = new("--vary", "asks")
    assert made.exit_code == 4
    assert "No bundle was written" in " ".join(made.output.split())
    assert not (paid.root / "bundles").exists()


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["a/b", "--json"], 2, "needs a message"),
        (["a/b", "-m", "hi", "--count", "2"], 2, "goes with --vary"),
        (["--vary", "asks", "-m", "hi"], 2, "writes a bundle"),
        (["--vary", "cancel/ask"], 2, "Did you mean cancel/asks"),
        (["--vary", "asks", "--count", "0"], 2, "from 1 to 50"),
        (["--vary", "asks", "--output", "scenarios/v.json"], 2, "inside `scenarios`"),
        (["--vary", "asks", "--output", "bot.py"], 2, "already exists"),
        (["--vary", "asks", "--output", "bot.py/v.json"], 2, "cannot be written"),
        (["--vary", "asks", "--max-usd", "0.00001"], 3, "above the ceiling"),
    ],
)
def test_what_is_turned_down_costs_nothing(paid, new, args, code, message):
    made = new(*args)
    assert (made.exit_code, paid.provider.requests) == (code, [])
    assert message in " ".join(made.output.split())


def test_a_stand_in_writes_no_variants(paid, new):
    paid.configure(models=MODELS, providers={"openai": {"stand_in": "bot:reply"}})
    made = new("--vary", "asks")
    assert (made.exit_code, "is a stand-in" in made.output) == (2, True)
