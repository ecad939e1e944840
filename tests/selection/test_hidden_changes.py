"""Changes that git's diff does not list, on a bot that cannot be replayed."""

import os
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.paid import Paid, scenario
from tests.support.project import Folder
from tests.support.provider import Provider

BOT = """
import os, pathlib

def reply(message, session):
    files = ("build/policy.txt", "linked.md", "vendor/rules.md", "local.md")
    texts = [path.read_text() for path in map(pathlib.Path, files) if path.exists()]
    with open("transcript.txt", "a") as log:
        log.write(message)
    return "Sorry." if "bad" in [*texts, os.environ.get("CHAT_MODEL")] else message
"""


@pytest.fixture
def shop(tmp_path):
    with Provider() as provider:
        shop = Paid(tmp_path / "shop", provider)
    shop.configure({"usd_per_turn": 0}, ignore_paths=["docs/**", "*.yaml"])
    shop.write("bot.py", BOT)
    shop.flow("cancel", scenario("insists", smoke=True), scenario("haggles"))
    shop.write(".gitignore", ".env\nbuild/\ntranscript.txt\nnotes.txt\n")
    return shop


def write(name):
    return lambda shop, text: shop.write(name, text)


def in_dotenv(shop, text):
    shop.write(".env", f"CHAT_MODEL={text}\n")


def linked_to(target):
    def edit(shop, text):
        shop.write(target, text)
        if not (shop.root / "linked.md").is_symlink():
            (shop.root / "linked.md").symlink_to(target)

    return edit


def in_submodule(shop, text):
    if not (shop.root / "vendor").exists():
        rules = Folder(shop.root.parent / "rules")
        rules.write("rules.md", text)
        rules.commit()
        shop.commit()
        shop.git("-c", "protocol.file.allow=always", "submodule", "add", "../rules", "vendor")
        shop.git("config", "submodule.vendor.ignore", "all")
    shop.write("vendor/rules.md", text)


def assumed_unchanged(shop, text):
    is_new = not (shop.root / "local.md").exists()
    shop.write("local.md", text)
    if is_new:
        shop.commit()
        shop.git("update-index", "--assume-unchanged", "local.md")
        shop.write("README.md", "A shop.")


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (in_dotenv, "$CHAT_MODEL"),
        (write("build/policy.txt"), "build/policy.txt"),
        (linked_to("../outside.md"), "linked.md"),
        (linked_to("docs/policy.md"), "linked.md"),
        (in_submodule, "vendor"),
        (assumed_unchanged, "local.md"),
    ],
)
def test_it_is_checked_until_it_has_passed(shop, edit, name):
    edit(shop, "good")
    shop.commit()
    assert shop.run(all=True, yes=True).verdict == "passed"
    assert not shop.plan(affected=True).scenarios

    edit(shop, "bad")
    run = shop.run(affected=True)
    assert name in run.plan.scenarios[0].reason
    assert (run.verdict, shop.run(affected=True).verdict) == ("failed", "failed")


def test_a_change_that_has_passed_is_settled(shop):
    in_dotenv(shop, "good")
    shop.commit()
    assert not shop.run(all=True, yes=True).debt.unchecked
    in_dotenv(shop, "better")
    shop.run(scenario="haggles")
    assert [row.id for row in shop.plan(affected=True).scenarios] == ["cancel/insists"]
    in_dotenv(shop, "best")
    assert [gate.id for gate in shop.run(affected=True).debt.unchecked] == []
    assert not shop.plan(affected=True).scenarios


def test_keys_and_files_that_the_bot_does_not_read_are_no_change(shop):
    shop.write(".env", "OPENAI_API_KEY=sk-one-0123456789\nDB=postgres://me:one@db/shop\n")
    shop.commit()
    shop.run(all=True, yes=True)
    shop.write(".env", "# new\nOPENAI_API_KEY=sk-two-0123456789\nDB=postgres://me:two@db/shop\n")
    shop.write("notes.txt", "to do")
    assert not shop.plan(affected=True).scenarios


def test_a_model_that_the_shell_sets_counts_if_the_source_names_it(shop, monkeypatch):
    shop.commit()
    shop.run(all=True, yes=True)
    monkeypatch.setenv("EDITOR_MODEL", "other")
    assert not shop.plan(affected=True).scenarios
    monkeypatch.setenv("CHAT_MODEL", "bad")
    assert shop.run(affected=True).verdict == "failed"


def test_ignore_paths_cannot_hide_the_config(shop):
    shop.commit()
    shop.replace("orchestrator.yaml", "gpt-4.1", "gpt-4.1-mini")
    assert "orchestrator.yaml" in shop.plan(affected=True).scenarios[0].reason


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_worktree_runs_its_own_code_not_that_of_an_editable_install(shop, tmp_path, kind):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=os.name != "nt")
    packages = sysconfig.get_path("purelib", "venv", {"base": environment})
    Path(packages, "__editable__.shopbot.pth").write_text(f"{shop.root / 'src'}\n")
    shop.write("src/shopbot/__init__.py", "def reply(message, session):\n    return message\n")
    loop = "print(json.dumps({'text': reply(json.loads(line)['message'], None)}), flush=True)"
    main = f"import json, sys\nfrom shopbot import reply\nfor line in sys.stdin: {loop}\n"
    shop.write("src/shopbot/__main__.py", main)
    bots = {"python": "shopbot:reply", "command": ["python", "-m", "shopbot"]}
    bot = {kind: bots[kind], "interpreter": str(environment), "usd_per_turn": 0}
    shop.write("orchestrator.yaml", {"bot": bot})
    shop.commit()
    assert shop.cli("run", "--smoke").code == 0

    shop.git("worktree", "add", str(tmp_path / "other"))
    other = Folder(tmp_path / "other")
    other.replace("src/shopbot/__init__.py", "return message", "return 'Sorry.'")
    assert other.cli("run", "--smoke").code == 1
