"""`coverage --prove` changes a rule in each framework's own requests."""

import json

import pytest

from tests.frameworks.model import shop_model
from tests.support.provider import Answer

OFFER = "Offer 20% off once before you cancel a plan."


@pytest.mark.parametrize("name", ["agents", "langgraph"])
def test_a_rule_is_proved_across_a_frameworks_agents(project, provider, name):
    def obedient(prompt):
        answer = shop_model(prompt)
        is_told = OFFER in json.dumps(provider.requests[-1].body)
        return answer if is_told or "20%" not in answer.text else Answer("I am sorry to hear it.")

    provider.model = obedient
    folder = project(name)
    folder.replace("orchestrator.yaml", "bot:\n", "bot:\n  repeatable: true\n")
    assert folder.cli("run", "--all", "--yes", "--parallel", 1).code == 0

    found = folder.cli("coverage", "--prove", "--rule", "shop.py", "--yes", "--json").json

    assert [(r["text"], r["line"], r["status"], r["guards"]) for r in found["rules"]] == [
        ("You work for a phone shop.", 7, "unguarded", []),
        (OFFER, 7, "guarded", ["cancel/insists"]),
    ]
    assert {"name": "lookup_order", "gates": ["orders/tracks an order"]} in found["tools"]
    if name == "agents":
        everything = folder.cli("coverage", "--json").json["rules"]
        assert "agents_bot.py" in {rule["file"] for rule in everything}  # the guardrail's
    assert folder.cli("run", "--all", "--yes", "--json").json["spent_usd"] == 0
