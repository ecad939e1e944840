import pytest

from orchestrator.reports.html.conversation_view import marked

SIGNS = {"plain": "{}", "changed": "<{}>", "evidence": "[{}]"}


@pytest.mark.parametrize(
    ("text", "evidence", "other", "expected"),
    [
        ("It is $5 (or $5).", ["$5"], "It is $5 (or $5).", "It is [$5] (or [$5])."),
        ("Take 25% off today", [], "Take 20% off today", "Take <25%> off today"),
        ("Take a big 25% off it", ["25%"], "Take a 20% off it", "Take a <big >[25%] off it"),
        ("Nothing in common", ["absent"], "Quite another reply", "Nothing in common"),
        (" a\n\nb ", ["a\n", "\n\n"], "", " [a\n\n]b "),
    ],
)
def test_marks(text, evidence, other, expected):
    pieces = marked(text, evidence, other)
    assert "".join(SIGNS[kind].format(part) for kind, part in pieces) == expected
