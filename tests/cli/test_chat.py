import json
import signal
import subprocess
import sys

import pytest
import yaml

from tests.support.project import COMMAND
from tests.support.provider import Answer


def test_a_chat_is_metered_and_saves_as_a_scenario_that_passes(paid):
    typed = "no\n\n//017\na person\nstill there?\n/save help/wants a person\n/quit\nunsent\n"
    chat = paid.cli("chat", "--page", "/help", "--context", "vip=true", "--json", stdin=typed)
    assert chat.code == 0
    assert [request.said for request in paid.provider.requests] == ["no", "/017"]
    assert chat.json["spent_usd"] == float(paid.provider.bill) == paid.week_spent() > 0
    assert chat.text.count("; spent $") == 3
    assert "Not sent: the conversation is over" in chat.text
    assert "It adds 3 turns: the corpus has 3 of the 1,000 allowed" in chat.text
    assert yaml.safe_load(paid.read("scenarios/help.yaml")) == [
        {
            "name": "wants a person",
            "page": "/help",
            "context": {"vip": True},
            "messages": ["no", "/017", "a person"],
            "expect": {"outcome": "handoff"},
        }
    ]
    assert paid.run(flow="help").verdict == "passed"


def test_the_last_replys_tools_and_widget_are_saved_under_its_topic(paid):
    reply = {"text": "", "topic": "orders", "tool_calls": [{"name": "find"}], "widgets": ["card"]}
    paid.write("bot.py", f"def reply(message): return {reply}")
    paid.configure(flows={"orders": {}})
    chat = paid.cli("chat", stdin="/save early\nWhere is it?\n/save\n")
    assert chat.code == 2
    assert "nothing to save" in chat.text
    assert "spend is unmetered" in chat.text
    [saved] = yaml.safe_load(paid.read("scenarios/orders.yaml"))
    assert saved["expect"] == {"outcome": "answer", "tools": ["find"], "widget": ["card"]}


@pytest.mark.parametrize(("flags", "confirm_above"), [(["--max-usd", "0.02"], 5), ([], 0.02)])
def test_the_cap_ends_it_and_an_answer_made_without_the_model_is_not_saved(
    paid, flags, confirm_above
):
    paid.budget({"confirm_above": confirm_above})
    paid.provider.answer = lambda request: Answer(output=1000)
    typed = "1\n2\n3\n4\n/save a/b\n"
    chat = paid.cli("chat", *flags, "--context", "swallow=true", "--json", stdin=typed)
    assert chat.code == 4
    assert "left of the $0.02 cap" in chat.json["stopped"]
    assert chat.json["spent_usd"] == float(paid.provider.bill) <= 0.02
    assert 0 < chat.json["saved"][0]["turns"] == len(paid.provider.requests) < 4


@pytest.mark.parametrize(
    ("usd", "rule"),
    [({"run": 0}, "ceiling"), ({"week": 0}, "week"), ({"confirm_above": 0}, "confirm")],
)
def test_the_policy_refuses_it(paid, usd, rule):
    paid.budget(usd)
    chat = paid.cli("chat", "--json", stdin="y\nhello\n")
    assert (chat.code, chat.json["refusal"]["rule"], paid.provider.requests) == (3, rule, [])


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_while_it_waits_keeps_the_spend(paid):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "chat", "--json"], cwd=paid.root, text=True, **pipes) as chat:
        print("hello", file=chat.stdin, flush=True)
        next(line for line in chat.stderr if "; spent $" in line)
        chat.send_signal(signal.SIGINT)
        assert chat.wait(60) == 130
        assert json.load(chat.stdout)["spent_usd"] == float(paid.provider.bill) > 0
        assert "Error" not in chat.stderr.read()
