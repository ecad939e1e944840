import pytest

from orchestrator.checks.expect import Expect
from orchestrator.checks.tools import check_tools
from orchestrator.core.transcript import Reply, ToolCall

CALLS = [
    ToolCall("find"),
    ToolCall("cancel", {"line": 1, "now": True}),
    ToolCall("cancel", '{"line": 2}'),
]


def cancel(**inputs):
    return {"name": "cancel", "input": inputs}


def check(calls=CALLS, **keys):
    return list(check_tools(Expect(**keys), Reply(tool_calls=calls)))


@pytest.mark.parametrize(
    ("tools", "statuses"),
    [
        (["cancel", "cancel"], "passed passed"),
        (["find", "find"], "passed failed"),
        (["cancel", cancel(line=1)], "passed passed"),
        ([cancel(line=2), cancel(line=1.0)], "passed passed"),
        ([cancel(line=1), cancel(now=True)], "passed failed"),
        ([cancel(line="1"), cancel(now=1), cancel(gone=None)], "failed failed failed"),
        (cancel(line=2), "passed"),
        ({"name": "find", "input": {"id": 1}}, "errored"),
    ],
)
def test_each_item_needs_a_call_of_its_own(tools, statuses):
    assert [finding.status for finding in check(tools=tools)] == statuses.split()


def test_a_failure_says_what_was_called():
    assert [f.message for f in check(CALLS[1:2], tools=["cancel", "cancel", cancel(line=3)])] == [
        "a call to cancel",
        "expected another call to cancel (called cancel)",
        'expected a call to cancel with line = 3 (called cancel {"line": 1, "now": true})',
    ]


@pytest.mark.parametrize(
    ("calls", "sequence", "status"),
    [
        (CALLS, ["find", cancel(line=1), "cancel"], "passed"),
        (CALLS, ["find", cancel(line=2), "cancel"], "failed"),
        (CALLS, ["find", "cancel"], "failed"),
        (CALLS, [], "failed"),
        ([], [], "passed"),
        (None, [], "errored"),
        ([ToolCall("cancel")], [cancel(line=1)], "errored"),
    ],
)
def test_a_sequence_is_exact(calls, sequence, status):
    assert Expect(tool_sequence=sequence).can_fail
    assert [finding.status for finding in check(calls, tool_sequence=sequence)] == [status]


def test_a_bare_name_is_fingerprinted_as_text():
    dumped = Expect(tools=["find", cancel(line=1)]).model_dump(exclude_defaults=True)
    assert dumped == {"tools": ("find", cancel(line=1))}


@pytest.mark.parametrize(
    ("order", "status"),
    [
        (["find", cancel(line=2)], "passed"),
        (["cancel", "cancel"], "passed"),
        (["cancel", "find"], "failed"),
        ([cancel(line=2), cancel(line=1)], "failed"),
        (["find", "find"], "failed"),
        ({"name": "find", "input": {"id": 1}}, "errored"),
    ],
)
def test_tool_order_allows_calls_between(order, status):
    assert [finding.status for finding in check(tool_order=order)] == [status]
    assert [finding.status for finding in check(None, tool_order=order)] == ["errored"]


@pytest.mark.parametrize("key", ["tools", "tool_order", "tool_sequence"])
@pytest.mark.parametrize(("name", "status"), [("Ana", "passed"), ("Bo", "failed")])
def test_an_input_may_have_more_keys_at_any_depth(key, name, status):
    guest = {"name": "Ana", "note": "late"}
    calls = [ToolCall("book", {"guest": guest, "party": [guest]})]
    wanted = {"name": "book", "input": {"guest": {"name": name}, "party": [{"name": name}]}}
    assert [finding.status for finding in check(calls, **{key: wanted})] == [status]
