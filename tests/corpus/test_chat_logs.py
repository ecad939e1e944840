import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import BadInput
from orchestrator.corpus.chat_logs import read_conversations
from orchestrator.corpus.logs.message_formats import LoggedMessage

SAID = [{"role": "user", "content": "¿Dónde?"}, {"role": "assistant", "content": "Aquí"}]
READ = (LoggedMessage("user", "¿Dónde?"), LoggedMessage("assistant", "Aquí"))
ONE = json.dumps({"messages": SAID}, ensure_ascii=False)


def read(folder, content):
    content = content if isinstance(content, bytes) else content.encode()
    return read_conversations(folder.write("log.json", content))


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    ("content", "starts"),
    [
        (ONE, [1]),
        (json.dumps(SAID), [1]),
        (lines(*SAID), [1]),
        (lines(SAID, SAID), [1, 2]),
        (f"{ONE}\r\n\r\n{ONE}".encode("utf-8-sig"), [1, 3]),
        (f"{ONE}\n{ONE}\n".encode("utf-16"), [1, 2]),
        (f"[\n{ONE},\n{ONE}\n]", [2, 3]),
        (f'{{"conversations": [\n{ONE},\n{ONE}]}}', [2, 3]),
        (lines(*({**m, "session_id": s} for m in SAID for s in "ab")), [1, 2]),
    ],
)
def test_every_shape_gives_the_same_conversations(folder, content, starts):
    assert [(c.messages, c.line) for c in read(folder, content)] == [(READ, n) for n in starts]


def test_parts_and_tool_rounds_fold_into_alternating_messages(folder):
    parts = [{"type": "text", "text": "This one"}, {"type": "image_url", "image_url": {}}]
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "User", "content": parts},
        {"role": "user", "content": "please \ud83d"},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "find"}}]},
        {"role": "tool", "content": "{}"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Found."}]},
    ]
    record = {"id": 0, "messages": messages, "context": {"page": "https://a.example/b?c=d"}}
    [found] = read(folder, json.dumps(record))
    assert (found.id, found.page, found.context) == ("0", "/b", record["context"])
    assert found.messages == (
        LoggedMessage("user", "This one\nplease \ufffd", attachments=1),
        LoggedMessage("assistant", "Found.", ("find",)),
    )


@pytest.mark.parametrize(
    "time", ["2026-03-01T10:30:00Z", "2026-03-01 11:30+01:00", 1772361000, 1772361000000]
)
def test_timestamps(folder, time):
    [found] = read(folder, json.dumps({"messages": SAID, "timestamp": time}))
    assert found.timestamp == datetime(2026, 3, 1, 10, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"messages": [}', "not valid JSON"),
        ('{"turns": []}', "got a record with `turns`"),
        ('{"messages": [{"role": "cat", "content": ""}]}', 'unknown role "cat"'),
        ('{"messages": [{"role": "user", "said": "hi"}]}', "has no `content`"),
        ('{"messages": [], "timestamp": "last week"}', "is not a time"),
        ('{"messages": [], "context": "vip"}', "expected a map"),
        pytest.param("[" * 100_000, "nested more than", id="deep"),
    ],
)
def test_errors_name_the_line(folder, second, message):
    with pytest.raises(BadInput, match=message) as error:
        read(folder, f"{ONE}\n{second}")
    assert [problem.line for problem in error.value.diagnostics] == [2]


KEYS = st.sampled_from(["messages", "role", "content", "text", "tool_calls", "data", "created"])
JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(["user", "assistant", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(JSON)
def test_any_json_gives_conversations_or_a_diagnostic(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "fuzzed-log.json"
    path.write_text(json.dumps(value))
    try:
        assert read_conversations(path)
    except BadInput as error:
        assert all(problem.line for problem in error.diagnostics)
