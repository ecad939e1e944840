"""A user's pytest. The parrot's log shows every turn that was paid for."""

import os
import subprocess
import sys

import pytest

from orchestrator.api.options import Options
from orchestrator.pytest_plugin import _NAMES
from tests.support.parrot import heard, write_parrot
from tests.support.project import Finished

SHOP = """
- {name: green, smoke: true, message: one, expect: {contains: one}}
- {name: watched, smoke: true, tier: observation, message: two, expect: {contains: else}}
- {name: red, message: three, expect: {contains: else}}
"""


@pytest.fixture
def project(folder, monkeypatch, capsys):
    write_parrot(folder, {"shop": SHOP, "odd": "- {message: crash, expect: {contains: a}}"})
    folder.write("test_own.py", "def test_own(): pass")

    monkeypatch.chdir(folder.root)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*args, own_process=False):
        args = ["-p", "orchestrator", "--import-mode=importlib", "--assert=plain", *args]
        if not own_process:
            code = pytest.main(args)
            sys.modules.pop("test_own", None)
            return Finished(code, *capsys.readouterr())
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *args],
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


def test_it_has_every_option_of_the_api():
    assert {name.replace("-", "_") for name in _NAMES} == set(Options.__annotations__) - {"paths"}


def test_plain_pytest_loads_nothing_takes_no_names_and_never_spends(project, folder):
    folder.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--smoke')")
    folder.write(
        "test_own.py",
        """
        import sys
        def test_own():
            ours = {name for name in sys.modules if name.startswith(("orchestrator", "pydantic"))}
            assert ours == {"orchestrator", "orchestrator.pytest_plugin"}
        """,
    )
    done = project("--smoke", "theirs", "--scenarios-all", "--scenarios-yes", own_process=True)
    assert (done.code, heard(folder)) == (0, []), done.out


def test_an_observed_red_does_not_fail(project, folder):
    done = project("--scenarios", "--smoke", own_process=True)
    assert (done.code, heard(folder)) == (0, ["one", "two"]), done.out
    assert "2 passed, 1 xfailed" in done.out
    assert "Spent $0.02" in done.text


def test_xdist_pays_once_and_shows_the_evidence(project, folder):
    done = project("--scenarios", "--flow", "shop", "-p", "xdist", "-n", "2", own_process=True)
    assert (done.code, heard(folder)) == (1, ["one", "three", "two"]), done.out
    assert len(os.listdir(folder.root / ".orchestrator/runs")) == 1
    assert "FAILED scenarios/shop.yaml::shop/red" in done.out
    assert 'expected the reply to contain "else"' in done.out
    assert "1 failed, 2 passed, 1 xfailed" in done.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "code", "paid", "words"),
    [
        ("--all --collect-only -q", 0, [], "scenarios/shop.yaml::shop/green"),
        ("--flow shop -k green", 0, ["one"], "1 passed, 3 deselected"),
        ("--flow shop -k own", 0, [], "1 passed, 3 deselected"),
        ("scenarios/shop.yaml::shop/green", 0, ["one"], "1 passed in"),
        ("-k own", 2, [], "pytest --scenarios --smoke"),
        ("--all", 2, [], "nobody confirmed it"),
        ("--flow shop --max-usd 0.01", 2, [], "above the ceiling"),
        ("--flow shoq", 2, [], "Did you mean shop"),
        ("scenarios/odd.yaml", 1, ["crash"], "out of crackers"),
    ],
)
def test_only_what_is_shown_and_allowed_is_paid_for(project, folder, args, code, paid, words):
    done = project("--scenarios", *args.split())
    assert (done.code, heard(folder)) == (code, paid), done.out
    assert words in done.text


@pytest.mark.slow
def test_a_run_with_no_verdict_is_not_green_though_no_item_failed(project, folder):
    folder.replace("scenarios/odd.yaml", "message", "tier: observation, message")
    done = project("--scenarios", "--flow", "odd")
    assert (done.code, "No verdict" in done.out) == (1, True), done.out
    assert "1 passed, 1 xfailed" in done.out


def test_a_skipped_item_is_not_paid_for(project, folder):
    skip = "def pytest_collection_modifyitems(items): items[-1].add_marker('skip')"
    folder.write("conftest.py", skip)
    done = project("--scenarios", "--flow", "shop", own_process=True)
    assert (done.code, heard(folder)) == (0, ["one", "two"]), done.out


def test_an_empty_diff_is_a_success_once_the_gates_have_passed(project, folder):
    folder.write("scenarios/odd.yaml", "[]")
    folder.replace("scenarios/shop.yaml", "else", "three")
    folder.commit()
    assert project("--scenarios", "--affected", "-m", "scenario").code == 0
    done = project("--scenarios", "--affected", "-m", "scenario")
    assert (done.code, "1 skipped" in done.out) == (0, True), done.out


def test_a_name_that_another_plugin_has_is_never_passed_over(project, folder):
    folder.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--tier')")
    done = project("--scenarios", "--smoke", "--tier", "gating", own_process=True)
    assert (done.code, "write --scenarios-tier" in done.err, heard(folder)) == (4, True, [])
    done = project("--scenarios", "--smoke", "--scenarios-tier", "gating", own_process=True)
    assert (done.code, heard(folder)) == (0, ["one"]), done.out
