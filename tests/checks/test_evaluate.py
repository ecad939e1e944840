import pytest

from orchestrator.checks import patterns
from orchestrator.checks.behaviour import coerce
from orchestrator.checks.evaluate import check_reply
from orchestrator.checks.expect import Expect
from orchestrator.checks.names import Names
from orchestrator.core.transcript import Action, Reply, ToolCall, Turn

REPLY = Reply(
    "Sorry, I can’t. The 17 Pro Max is $1,399 at the Café.",
    reason="no_price found",
    topic="sales",
    tool_calls=[ToolCall("search"), ToolCall("quote")],
    widgets=["card"],
    action=Action("add", {"count": 1, "colour": "Red"}),
)
EARLIER = Turn(1, "hi", Reply("Hello", tool_calls=[ToolCall("greet")]))

# The key, a value that passes, one that fails, and what that failure says.
CASES = [
    ("outcome", "answer", "handoff", "outcome handoff, got answer (no_price found)"),
    ("reason", "NO_PRICE", "price", 'reason "price", got "no_price found"'),
    ("contains", "i CAN'T", "cafe", 'the reply to contain "cafe"'),
    ("not_contains", "Hello", "CAFÉ", 'the reply not to contain "CAFÉ"'),
    ("mentions", "cafe", "17 Pro", 'a mention of "17 Pro"; found only "17 Pro Max"'),
    ("not_mentions", "17 Pro", "pro max", 'no mention of "pro max"; found "Pro Max"'),
    ("matches", r"\$\d", "sorry", "a match for /sorry/"),
    ("not_matches", "sorry", r"\$[\d,]+", r'no match for /\$[\d,]+/; found "$1,399"'),
    ("tools", "quote", "greet", "a call to greet (called search, quote)"),
    (
        "tool_order",
        ["search", "quote"],
        ["quote", "search"],
        "these calls in order: quote, then search (called search, quote)",
    ),
    ("not_tools", "greet", "quote", "no call to quote (called search, quote)"),
    (
        "tool_sequence",
        ["search", "quote"],
        ["quote", "search"],
        "exactly these calls: quote, then search (called search, quote)",
    ),
    ("topic", "sales", "sale", "topic sale, got sales"),
    ("widget", "card", "map", "widget map (shown: card)"),
    ("action", "add", "remove", "action remove, got add"),
    (
        "action",
        {"name": "add", "input": {"count": 1.0}},
        {"name": "add", "input": {"count": True, "colour": "red"}},
        'action add with count = true and colour = "red", got 1 and "Red"',
    ),
    ("json", {"$.topic": "sales"}, {"$.topic": "x"}, '$.topic to equal "x", got "sales"'),
    ("max_latency_ms", 250, 200, "a reply within 200 ms, took 250 ms"),
]


def check(reply=REPLY, **keys):
    turns = [EARLIER, Turn(2, "price?", reply, 250)]
    return check_reply(Expect(**keys), turns, Names(["Nova 17 Pro Max"]))


@pytest.mark.parametrize(("key", "good", "bad", "message"), CASES)
def test_each_check_passes_and_fails(key, good, bad, message):
    [passed], [failed] = check(**{key: good}), check(**{key: bad})
    assert (passed.check, passed.status, passed.turn) == (key, "passed", 2)
    assert (failed.check, failed.status, failed.message) == (key, "failed", f"expected {message}")


def test_no_key_is_left_unchecked():
    keys = {field.alias or name for name, field in Expect.model_fields.items()}
    assert keys - {"criteria", "metrics", "check"} == {case[0] for case in CASES}


def test_the_commonest_messages():
    findings = check(Reply(tool_calls=[]), outcome="handoff", tools="lookup_order")
    assert [finding.message for finding in findings] == [
        "expected outcome handoff, got answer",
        "expected a call to lookup_order (no tools called)",
    ]


def test_evidence_is_quoted_from_the_reply():
    findings = check(not_contains="can't", mentions="17 pro", not_matches=r"\d+ Pro")
    assert [finding.evidence for finding in findings] == ["can’t", "17 Pro Max", "17 Pro"]


@pytest.mark.parametrize(
    ("key", "field"),
    [("tools", "tool_calls"), ("not_tools", "tool_calls"), ("topic",) * 2, ("widget", "widgets")],
)
def test_silence_gives_no_verdict(key, field):
    [finding] = check(Reply("hi"), **{key: "x"})
    assert finding.status == "errored"
    assert f"Return `{field}`" in finding.message


def test_what_takes_a_judge_is_left_to_one():
    assert check(criteria="Is polite.", metrics="coherence") == []


def test_no_reply_passes_nothing():
    assert [finding.status for finding in check(None, not_contains="x")] == ["not_run"]


def test_a_runaway_pattern_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.01)
    [finding] = check(Reply("a" * 200 + "!"), not_matches="(a|aa)+$")
    assert finding.status == "errored"


def test_a_proposal_is_fitted_to_the_offered_schema():
    properties = {
        "count": {"type": "integer"},
        "price": {"type": "number"},
        "code": {"type": "string"},
        "colour": {"type": "string", "enum": ["Red"]},
    }
    given = {"count": " 2", "price": "NaN", "code": " 017 ", "colour": "RED ", "extra": 1}
    fitted = coerce(Action("add", given), {"inputSchema": {"properties": properties}})
    assert fitted.input == {"count": 2, "price": "NaN", "code": "017", "colour": "Red"}
    assert coerce(Action("add", given), {}) == Action("add")
