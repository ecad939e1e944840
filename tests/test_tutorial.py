"""The tutorial and the README's first screen, followed from the pages' own text."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.console import run_console
from tests.support.project import CHECKOUT
from tests.support.provider import Answer, Provider

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def readers_shell(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")


def follow(page, folder):
    """Saves each block that names a file, applies each diff, and runs each console block."""
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        first, _, rest = block.partition("\n")
        if language == "console":
            run_console(block, folder)
        elif language == "diff":
            old, new = (line[1:] for line in rest.splitlines())
            folder.replace(first.removeprefix("--- "), old, new)
        elif first.startswith("# "):
            folder.write(first.removeprefix("# "), rest)


def model(request):
    """Answers from the prompt's lines and the tool's result, so that an edit to either shows."""
    system, *_, last = request.body["messages"]
    if last["role"] == "tool":
        return "Order {order_id} has {status}.".format(**json.loads(request.said))
    if order := re.search(r"[A-Z]-\d+", request.said):
        return Answer(tools=[("lookup_order", {"order_id": order[0]})])
    if "order" in request.said:
        return "What is your order number?"
    if "return" in request.said:
        return re.search(".*[Rr]eturn.*|$", system["content"])[0] or "Please ask in the shop."
    if "cancel" in request.said and (page := re.search(r"example.com/\w+", system["content"])):
        return f"You can cancel at {page[0]}."
    return "I can help with orders, returns and cancellations."


def test_the_tutorial_runs_as_written(folder, monkeypatch):
    with Provider(model, key="sk-test") as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        follow("docs/tutorial.md", folder)
    assert len(provider.requests) == 1 + 5 + 5 + 27  # `doctor`, the flow, the edit, and proving


def test_the_readmes_first_screen_is_what_a_new_clone_prints(folder):
    folder.copy_example().commit()
    follow("README.md", folder)
    assert "25% off" in folder.read("examples/shop/prompts/cancel.md")
