import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.hunks import hunks_of
from orchestrator.core.line_diff import changed_ranges

LINES = st.lists(st.sampled_from("aaabbcdefghij"), max_size=120)


@given(LINES, LINES)
def test_the_changes_turn_the_old_text_into_the_new(old, new):
    result = list(old)
    for was, now in reversed(list(changed_ranges(old, new))):
        result[was.start : was.stop] = new[now.start : now.stop]
    assert result == new


class Line(str):
    """Counts how often it is looked up or compared."""

    uses = 0

    def __hash__(self):
        Line.uses += 1
        return super().__hash__()

    def __eq__(self, other):
        Line.uses += 1
        return super().__eq__(other)


def rows(stock):
    return json.dumps([{"id": n, "kind": "mug", "stock": stock} for n in range(1000)], indent=2)


@pytest.mark.parametrize(
    "text",
    [
        rows,
        lambda version: f"same\nstock {version}\n" * 2000,
        lambda version: "".join(f"rule {n}\nnote {n} {version}\n" for n in range(2000)),
        lambda version: "a\nb\nc\n" * 1000 if version else "c\nb\n" * 2000,
        lambda version: "\n".join(map(str, sorted(range(4000), reverse=bool(version)))),
    ],
    ids=["rows", "two lines", "every other line", "no unique line", "reversed"],
)
def test_the_work_is_in_step_with_the_length(text):
    old, new = (list(map(Line, text(version).splitlines())) for version in (0, 1))
    Line.uses = 0
    assert list(changed_ranges(old, new))
    assert Line.uses < 20 * (len(old) + len(new))


def test_each_changed_field_of_a_long_result_is_a_hunk_of_its_own():
    found = [(hunk.removed, hunk.added) for hunk in hunks_of(rows(1), rows(2))]
    assert found == [(('"stock": 1',), ('"stock": 2',))] * 1000
