"""A path that the user gives loses nothing but an earlier report, and a command can be pasted."""

import shlex

import pytest

from tests.support.paid import scenario

RUN_ID = "20260325-101500123-0a1b2c3d4e"
UNMARKED = {
    "--html": '<!doctype html>\n<html lang="en">\n<head>\n'
    "<title>Passed · orchestrator</title>\n</html>\n",
    "--junit": '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<testsuites name="orchestrator" tests="0" />\n',
    "--markdown": f"### Passed: 1 of 1 gate.\n\nSpent $0.00.\n\nRun {RUN_ID} at 0a1b2c3.\n",
}


@pytest.mark.parametrize(
    "command",
    [
        *(f"run --flow a {option}" for option in ("--html", "--junit", "--markdown", "--xlsx")),
        "run --markdown",
        "report --junit",
        "budget check --markdown",
        "history --html",
    ],
)
@pytest.mark.parametrize("content", ["### Passed: my own notes\n", '<testsuites name="mine"/>'])
def test_a_users_file_is_not_overwritten(paid, command, content):
    paid.flow("a", scenario("one"))
    paid.write("prompts/shop.md", content)
    done = paid.cli(*command.split(), "prompts/shop.md")
    assert done.code == 2 and "a file of yours" in done.err
    assert paid.read("prompts/shop.md") == content and not paid.provider.requests


def test_a_users_own_journal_is_not_taken_for_a_runs(paid):
    paid.flow("a", scenario("one"))
    paid.write("notes/journal.jsonl", '{"dear": "diary"}\n')
    assert paid.cli("run", "--flow", "a", "--output-dir", "notes").code == 2
    assert "diary" in paid.read("notes/journal.jsonl")


@pytest.mark.parametrize("option", UNMARKED)
def test_a_report_of_an_earlier_release_is_replaced(paid, option):
    paid.write("out.json", UNMARKED[option])
    paid.flow("a", scenario("one"))
    for _ in range(2):
        assert paid.cli("run", option, "out.json").code == 3
        assert "orchestrator:report" in paid.read("out.json")


@pytest.mark.parametrize(
    "flow", ["$20 off $(echo RAN)", "it's `a` very " + "long *name* " * 6 + "@x"]
)
def test_a_suggested_command_can_be_pasted(paid, flow):
    paid.flow("a", scenario("one", flow=flow))
    command = f"orchestrator run --flow {shlex.quote(flow)}"
    done = paid.cli("run", "--markdown", "r.md")
    assert command in done.out and f"`{command}`" in paid.read("r.md")
    assert paid.cli(*shlex.split(command)[1:]).code == 0
