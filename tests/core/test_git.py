"""Git as other programs leave it: refusing a checkout, or running us in a hook."""

import sys

import pytest

from tests.support.paid import scenario
from tests.support.project import Folder


def test_a_checkout_of_another_user_is_refused_in_gits_own_words(paid):
    paid.flow("a", scenario("one"))
    paid.commit()
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    done = paid.cli("plan", "--affected", env=env)
    assert done.code == 2
    assert "safe.directory" in done.text and "git init" not in done.text


@pytest.mark.parametrize("how", ["--all", "--include=prompts"])
def test_a_commit_hook_sees_into_a_changed_submodule(paid, tmp_path_factory, how):
    library = Folder(tmp_path_factory.mktemp("library"))
    library.write("a.md", "Be brief.\n")
    library.commit()
    paid.flow("a", scenario("one"))
    paid.commit()
    paid.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "prompts")
    paid.commit()
    inner = Folder(paid.root / "prompts")
    inner.write("a.md", "Be kind.\n")
    inner.commit()
    command = f'"{sys.executable}" -m orchestrator plan --affected --json > .git/plan.json'
    paid.write(".git/hooks/pre-commit", f"#!/bin/sh\n{command}\n").chmod(0o755)
    paid.git("commit", "--message", "Move on", *how.split("="))
    assert "prompts/a.md" in paid.read(".git/plan.json")


def test_a_plan_runs_each_git_command_once(paid, tmp_path_factory):
    paid.flow("a", scenario("one"))
    paid.commit()
    trace = tmp_path_factory.mktemp("git") / "trace"
    assert paid.cli("plan", "--affected", env={"GIT_TRACE": str(trace)}).code == 0
    lines = trace.read_text().splitlines()
    commands = [line.partition("built-in: ")[2] for line in lines if "built-in: " in line]
    assert commands and sorted(commands) == sorted(set(commands))
