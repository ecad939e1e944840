import copy
import random

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.documents.yaml_editor import (
    items_of,
    meaning_of,
    with_item,
    with_text,
    without_item,
)

ITEMS = [
    "- name: plain  # why\n  messages:\n    - hello\n    # between\n    - no\n"
    "  expect: {contains: [20%, '017'], outcome: answer}\n",
    '- name: "quoted é"\n  messages:\n  - say: first\n    expect:\n      tools: [a]\n  - hello\n'
    "  expect:\n    contains:\n      - x\n      - y  # last\n",
    "- {name: one line, messages: [a, 'b, c'], expect: {contains: z}}\n",
    "- name: block\n  context: {n: 7, code: '7'}\n  messages:\n    - |\n      two\n      lines\n"
    "    - >-\n      folded\n      text\n",
    "-\n  messages: [ hello ,\n     there ]\n  name: dash alone\n",
    "- name: spread\n  messages: [a, # one\n    b # two\n    , c,\n  ]\n"
    "  expect: {outcome: answer,  # three\n    contains: [x,\n      y]}\n",
    "- messages:\n    - 😀 日本語\n  expect:\n    widget: w\n  name: last\n",
]
BETWEEN = ["", "\n", "# a comment: with - marks\n", "\n\n  # indented   \n\n", "---\n"]
TEXTS = [
    *("no", "017", "7", "null", "~", "true", "1e3", "10:30", "2024-01-01", "hello", "a: b", "- x"),
    *("# hash", "a, b", "[x]", "{y}", "*star", "&amp", "'", '"', "\\", " padded ", "two\nlines"),
    *("ends\n", "é😀", "\u2028", "\x1b[0m", "\ufeff", "? what", "%", "@me", "---", "tab\there"),
]


def edited(item, chance):
    """The item after a few of the edits that a card can make."""
    item = copy.deepcopy(dict(item))
    for _ in range(chance.randint(1, 4)):
        text, messages = chance.choice(TEXTS), item["messages"]
        match chance.randrange(7):
            case 0:
                item["name"] = text
            case 1:
                messages.insert(chance.randint(0, len(messages)), text)
            case 2:
                messages[chance.randrange(len(messages))] = text
            case 3 if len(messages) > 1:
                del messages[chance.randrange(len(messages))]
            case 4:
                key = chance.choice(["contains", "tools", "widget"])
                item.setdefault("expect", {})[key] = chance.sample(TEXTS, chance.randint(1, 3))
            case 5 if len(item.get("expect", ())) > 1:
                del item["expect"][chance.choice(list(item["expect"]))]
            case 6:
                item.pop("expect", None)
    return item


@pytest.mark.parametrize("seed", range(4))
def test_editing_one_item_leaves_every_other_byte_alone(seed):
    chance = random.Random(seed)
    for _ in range(100):
        endings = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"], ["\r"]])
        encoding, mark = chance.choice(
            [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff")]
        )
        pieces = [mark + chance.choice(BETWEEN)]
        for item in chance.choices(ITEMS, k=chance.randint(1, 4)):
            pieces += [item, chance.choice(BETWEEN)]
        if not pieces[-1] and chance.random() < 0.5:
            pieces[-2] = pieces[-2].rstrip("\n")
        typed = [
            "".join(chance.choice(endings) if c == "\n" else c for c in piece).encode(encoding)
            for piece in pieces
        ]
        content, index = b"".join(typed), chance.randrange(len(pieces) // 2)
        items = items_of(content, "f.yaml")
        items[index] = edited(items[index], chance)

        result = with_item(content, "f.yaml", index, items[index])

        before, after = b"".join(typed[: 2 * index + 1]), b"".join(typed[2 * index + 2 :])
        assert result.startswith(before) and result[len(before) :].endswith(after)
        assert meaning_of(items_of(result, "f.yaml")) == meaning_of(items)
        # The item was patched, and not written anew on one line.
        assert pieces[2 * index + 1][:3] == "- {" or b"{" not in result[len(before) :][:6]
        if endings == ["\r\n"]:
            assert "\n" not in result.decode(encoding).replace("\r\n", "")


def changed(text, change, index=0):
    item = copy.deepcopy(items_of(text.encode(), "f.yaml")[index])
    change(item)
    return with_item(text.encode(), "f.yaml", index, item).decode()


def test_the_rest_of_the_item_keeps_its_comments_and_quotes():
    def change(item):
        item["messages"][0] = "yes"
        item["messages"].append("Well, why?")
        item["expect"]["contains"].append("012")

    assert changed(ITEMS[0], change) == (
        '- name: plain  # why\n  messages:\n    - "yes"\n    # between\n    - no\n'
        "    - Well, why?\n  expect: {contains: [20%, '017', \"012\"], outcome: answer}\n"
    )


ANCHORED = "- &base\n  name: a\n  expect: &checks {contains: x}\n- <<: *base\n  name: b\n"


def test_what_an_item_takes_from_another_is_overridden():
    result = changed(ANCHORED, lambda item: item.update(expect={"contains": "y"}), 1)
    assert result == ANCHORED + "  expect: {contains: y}\n"


def test_an_edit_or_a_removal_does_not_reach_the_items_that_share_an_anchor():
    other = items_of(ANCHORED.encode(), "f")[1]
    result = changed(ANCHORED, lambda item: item["expect"].update(contains="y"))
    assert items_of(result.encode(), "f") == [{"name": "a", "expect": {"contains": "y"}}, other]
    assert items_of(without_item(ANCHORED.encode(), "f", 0), "f") == [other]


@pytest.mark.parametrize(
    ("text", "index", "left"),
    [
        ("# Top\n- a: 1\n\n- b: 2\n", 0, "# Top\n- b: 2\n"),
        ("- a: 1\r\n\r\n- b: 2 # b\r\n\r\n- c: 3\r\n", 1, "- a: 1\r\n\r\n- c: 3\r\n"),
        ("# Top\n- a: |\n    x\n", 0, "# Top\n[]\n"),
        ("- a: 1\n---\n- b: 2", 1, "- a: 1\n---\n[]"),
        ("[{a: 1},{b: 2}]", 0, "[{b: 2}]"),
    ],
)
def test_removing_an_item(text, index, left):
    assert without_item(text.encode(), "f", index).decode() == left


SPREAD = "- words: [\n    a,  # first\n    # between\n    b  # second\n  ]\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("abc", SPREAD.replace("b  # second", "b,  # second\n    c")),
        ("acb", SPREAD.replace("first\n", "first\n    c,\n")),
        ("b", SPREAD.replace("    a,  # first\n", "")),
        ("ax", SPREAD.replace("b  #", "x  #")),
    ],
)
def test_a_list_that_spans_lines_keeps_its_comments(words, expected):
    assert changed(SPREAD, lambda item: item.update(words=list(words))) == expected


def test_new_text_keeps_the_bytes_of_unchanged_lines():
    content = "\ufeffa: secret\r\nb: 2\nc: 3\r\n".encode()
    result = with_text(
        content, "f", "z: 0\na: ***\nb: 2\nc: 4\n", lambda t: t.replace("secret", "***")
    )
    assert result.decode() == "\ufeffz: 0\r\na: secret\r\nb: 2\nc: 4\r\n"


def test_a_code_page_is_kept_and_says_what_it_cannot_hold():
    content = "- name: café crème\n".encode("cp1252")
    assert with_item(content, "f", 0, {"name": "déjà vu"}) == "- name: déjà vu\n".encode("cp1252")
    with pytest.raises(BadInput, match="Save the file as UTF-8"):
        with_item(content, "f", 0, {"name": "日本"})
