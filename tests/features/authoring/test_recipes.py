"""The recipes in docs/recipes.md that need no agent framework, from the page's own text."""

import os
import re
import sys

import pytest
import yaml

from tests.support.paid import numbered, statuses
from tests.support.project import CHECKOUT
from tests.support.provider import Answer

PAGE = (CHECKOUT / "docs/recipes.md").read_text(encoding="utf-8")
# Google ADK is large, so it has a Python of its own.
ADK_PYTHON = os.environ.get("ADK_PYTHON")


def recipe(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    files = dict(re.findall(r"```\w+\n(?:#|//) (\S+)\n(.*?)```", section, re.DOTALL))
    return files, yaml.safe_load(files.pop("orchestrator.yaml"))


def test_init_writes_the_next_recipe(folder):
    files, config = recipe("Next.js")
    for name, text in {**files, "package.json": "{}"}.items():
        folder.write(name, text)
    assert folder.cli("init", "--json").json["bot"]["settings"] == config["bot"]


def test_an_edited_document_reaches_the_rag_bot(paid):
    files, config = recipe("A RAG bot")
    paid.write("bot.py", files["bot.py"])
    paid.configure(**{**config, "bot": {**config["bot"], "interpreter": sys.executable}})
    paid.provider.answer = lambda request: str(request.body.get("messages"))
    paid.flow("a", {"name": "returns", "message": "Returns?", "expect": {"contains": "30 days"}})
    for days, status in ((30, "passed"), (14, "failed")):
        paid.write("articles/returns.md", f"Returns take {days} days.")
        assert statuses(paid.run(flow="a")) == {"returns": status}


def test_any_other_framework(paid):
    files, config = recipe("Any other framework")
    paid.write("bot.py", files["bot.py"])
    paid.configure(**config)
    paid.flow("a", *numbered(2, turns=2))
    assert set(statuses(paid.run(flow="a", parallel=1)).values()) == {"passed"}
    assert [len(request.body["messages"]) for request in paid.provider.requests] == [1, 3, 1, 3]


@pytest.mark.skipif(not ADK_PYTHON, reason="set ADK_PYTHON to a Python that has google-adk")
def test_google_adk(paid, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "a-key-of-the-loopback-provider")
    files, config = recipe("Google ADK")
    confirmed = """
from google.adk.tools import FunctionTool
def refund(order_id: str) -> dict:
    "Refunds an order."
    return {"refunded": order_id}
root_agent.tools.append(FunctionTool(refund, require_confirmation=True))
"""
    paid.write("bot.py", files["bot.py"] + confirmed)
    providers = {"google": {"base_url": paid.provider.url}}
    paid.configure({**config["bot"], "model": None, "interpreter": ADK_PYTHON}, providers=providers)
    order = {"order_id": "A-17"}
    paid.provider.script(
        *(Answer(tools=[("lookup_order", order)]), "It shipped."),
        *(Answer(tools=[("refund", order)]), "It is refunded.", "Goodbye."),
    )
    steps = [
        ("Where is it?", {"topic": "orders", "tools": "lookup_order", "contains": "shipped"}),
        ("Refund it", {"action": {"name": "refund", "input": order}, "not_tools": "refund"}),
        ("Yes", {"tool_sequence": ["refund"], "contains": "refunded"}),
    ]
    messages = [{"say": said, "expect": expect} for said, expect in steps]
    history = [{"role": "user", "message": "I am Ada"}, {"role": "agent", "message": "Hello"}]
    paid.flow("a", {"name": "order", "history": history, "messages": messages})
    first, again = paid.run(flow="a"), paid.run(flow="a")
    assert (first.results[0].failures, first.spent_usd) == ((), paid.provider.bill)
    assert "I am Ada" in str(paid.provider.requests[0].body)
    assert (statuses(again), again.spent_usd) == ({"order": "passed"}, 0)
