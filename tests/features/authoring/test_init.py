from pathlib import Path

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.corpus.loading import load
from orchestrator.features.authoring.init import write_starter
from orchestrator.workspace.workspace import Workspace


def contents(folder):
    return {
        path.relative_to(folder.root).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.root.rglob("*")
    }


def test_it_lists_what_it_wrote_and_leaves_other_files_alone(folder):
    folder.write("bot.py", "ours")
    folder.write("scenarios/ours.yaml", "[]")
    starter = write_starter(folder.root)
    files = {name for name, content in contents(folder).items() if content}
    assert files == {*starter.files, "bot.py", "scenarios/ours.yaml"}
    assert {"orchestrator.yaml", "budget.yaml"} < set(starter.files)
    assert folder.read("bot.py") == "ours"


@pytest.mark.parametrize(
    "taken",
    [["budget.yaml"], ["orchestrator.yaml", "scenarios/orders.yaml"], ["starter_bot"]],
    ids=["a file", "two files", "a file where a folder goes"],
)
def test_it_refuses_rather_than_overwrite(folder, taken):
    for name in taken:
        folder.write(name, "ours")
    before = contents(folder)
    with pytest.raises(BadInput, match="Nothing was written") as refusal:
        write_starter(folder.root)
    assert [problem.file for problem in refusal.value.diagnostics] == taken
    assert contents(folder) == before


def test_a_write_that_fails_halfway_leaves_nothing_behind(folder, monkeypatch):
    real_open = Path.open

    def fill_the_disk(path, *args, **kwargs):
        if path.name == "tools.py":
            raise OSError(28, "No space left on device")
        return real_open(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", fill_the_disk)
    with pytest.raises(BadInput, match="No space left on device"):
        write_starter(folder.root)
    assert contents(folder) == {}


def test_every_starter_scenario_passes_offline_within_its_budget(folder):
    write_starter(folder.root)
    run = folder.cli("run", "--all", "--yes", "--fresh", "--json")
    assert [result["status"] for result in run.json["results"]] == ["passed"] * 8
    assert run.code == 0
    assert run.json["plan"]["simulated"]
    assert run.json["plan"]["estimate_usd"] == pytest.approx(run.json["spent_usd"], rel=0.2)
    assert folder.cli("budget", "check").code == 0


def test_the_starters_smoke_set_catches_a_broken_prompt_guard_and_tool(folder):
    write_starter(folder.root)
    folder.replace("starter_bot/prompts/cancel.md", "20%", "25%")
    folder.replace("starter_bot/guard.py", "if set(PRICE", "if False and set(PRICE")
    folder.replace("starter_bot/tools.py", "Thursday", "Sunday")
    run = folder.cli("run", "--smoke", "--json")
    assert run.code == 1
    assert {result["id"] for result in run.json["results"] if result["status"] != "passed"} == {
        "cancel/offers the discount when price is the reason",
        "cancel/a price that no tool returned is never sent",
        "orders/tracks a shipped order",
    }


@pytest.mark.parametrize(
    ("config", "written"), [("other.yaml", "other.yaml"), ("shop", "shop/orchestrator.yaml")]
)
def test_config_names_the_file_or_its_folder(folder, config, written):
    assert f"run --smoke --config {config}" in folder.cli("init", "--config", config).text
    assert load(folder.root / config)[0].file == (folder.root / written).resolve()
    assert not (folder.root / "orchestrator.yaml").exists()


def test_an_edit_of_the_readme_or_the_docs_is_no_change_to_the_projects_own_bot(folder):
    folder.write(
        "bot.py", "def reply(message):\n    return client.responses.create(input=message)\n"
    )
    folder.write("README.rst", "A shop.")
    assert folder.cli("init").code == 0
    files = Workspace.open(folder.root).files
    assert files.is_input("bot.py")
    assert not files.is_input("README.rst")
    assert not files.is_input("docs/setup.md")


@pytest.mark.parametrize(("path", "is_ignored"), [("./docs/faq.md", False), ("/docs", True)])
def test_docs_are_ignored_unless_the_source_reads_them(folder, path, is_ignored):
    folder.write("docs/faq.md", "Returns take 30 days.\n")
    folder.write("bot.py", f"PATH = {path!r}\n\ndef reply(message):\n    return message\n")
    assert folder.cli("init").code == 0
    assert ('"/docs/"' in folder.read("orchestrator.yaml")) == is_ignored
