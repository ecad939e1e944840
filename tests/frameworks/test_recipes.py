"""The recipes in docs/recipes.md, run from the page's own text."""

import re

import pytest

from tests.frameworks.test_bots import run, statuses
from tests.support.project import CHECKOUT

PAGE = (CHECKOUT / "docs/recipes.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("heading", ["OpenAI Agents SDK", "LangGraph", "pydantic-ai"])
def test_a_recipe_passes_and_init_finds_its_bot(folder, provider, heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", section, re.DOTALL))
    folder.write("bot.py", files["bot.py"])
    target = folder.cli("init", "--json").json["bot"]["settings"]["python"]
    assert f"python: {target}\n" in files["orchestrator.yaml"]

    files["orchestrator.yaml"] += f"providers: {{openai: {{base_url: '{provider.openai_url}'}}}}\n"
    for name, text in files.items():
        folder.write(name, text)
    assert list(statuses(run(folder, provider, "--smoke")).values()) == ["passed"] * 2
