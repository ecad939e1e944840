"""The checks that a card edits, on single messages and on the whole conversation."""

import re

import pytest
import yaml

from tests.support.ui import card_form

FILE = "scenarios/talk.yaml"
CHECKED = {"say": "two", "expect": {"contains": ["x"]}}


def write(paid, *messages, **keys):
    paid.write(FILE, [{"name": "a", "messages": list(messages), **keys}])


def saved(paid):
    return yaml.safe_load(paid.read(FILE))[0]


def test_a_new_card_has_every_kind_of_check(app, paid):
    form = {"editor": "new", "flow": "talk", "message": ["one", "two"], "origin": [-1, -1]}
    form |= {"own_contains": ["", "x"], "always_not_contains": "free\ncheap"}
    app.post("/save", form | {"rubric": "Is kind, always", "tags": "vip\neu"})
    assert saved(paid) == {
        "name": "one",
        "rubric": ["Is kind, always"],
        "tags": ["vip", "eu"],
        "always": {"not_contains": ["free", "cheap"]},
        "messages": ["one", CHECKED],
    }


def test_emptying_a_box_keeps_the_checks_that_have_no_box(app, paid):
    write(paid, {"say": "one", "expect": {"contains": "y", "max_latency_ms": 9}}, CHECKED)
    app.post("/save", card_form(app, "talk/a", own_contains=["", ""]))
    assert saved(paid)["messages"] == [{"say": "one", "expect": {"max_latency_ms": 9}}, "two"]


@pytest.mark.parametrize(
    ("theirs", "both"),
    [
        (["zero", "one", "two"], ["zero", "one", CHECKED]),
        (["two"], [CHECKED]),
        (["one", "2"], ["one", {**CHECKED, "say": "2"}]),
        (
            ["one", {"say": "two", "expect": {"contains": ["y"]}}],
            ["one", {"say": "two", "expect": {"contains": ["y", "x"]}}],
        ),
    ],
)
def test_a_check_follows_its_message_through_anothers_edit(app, paid, theirs, both):
    write(paid, "one", "two")
    form = card_form(app, "talk/a", own_contains=["", "x"])
    write(paid, *theirs)
    app.post("/save", form)
    assert saved(paid)["messages"] == both


def test_a_check_on_a_message_that_another_removed_is_asked_about(app, paid):
    write(paid, "one", "two")
    form = card_form(app, "talk/a", own_contains=["", "x"])
    write(paid, "one")
    answer = app.post("/save", form)
    assert answer.status == 409
    assert "Must say: x" in answer.text


def test_removing_a_message_that_another_has_added_a_check_to_is_asked_about(app, paid):
    write(paid, "one", "two")
    form = card_form(app, "talk/a", message=["one"], origin=[0])
    write(paid, "one", CHECKED)
    [keep] = re.findall(r'value="(theirs \w+)"', app.post("/save", form).html)
    app.post("/save", form | {"keep": keep, "tags": "vip"})
    assert (saved(paid)["messages"], saved(paid)["tags"]) == (["one", CHECKED], ["vip"])


def test_checks_beside_an_empty_message_are_not_dropped(app, paid):
    write(paid, "one")
    form = card_form(app, "talk/a", message=["one", ""], origin=[0, -1], own_contains=["", "x"])
    assert "Message 2 has checks" in app.post("/save", form).text


def test_a_saved_tool_is_not_doubted_only_because_no_other_card_names_it(app, paid):
    cards = [{"name": n, "message": "hi", "expect": {"tools": f"find_{n}"}} for n in "ab"]
    paid.write(FILE, cards)
    assert "not known" not in app.post("/preview", card_form(app, "talk/a")).text
    assert "not known" in app.post("/preview", card_form(app, "talk/a", tools="fnid")).text
