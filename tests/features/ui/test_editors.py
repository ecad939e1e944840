import re

import pytest
import yaml

from tests.support import foreign
from tests.support.paid import scenario
from tests.support.ui import card_form, code_form, hidden_fields

FILE = "scenarios/shop.yaml"
WRITTEN = (
    "# The shop.\r\n"
    "- name: greets   # first\r\n"
    "  context: {code: '017'}\r\n"
    "  messages:\r\n"
    "    - hello\r\n"
    "    - say: no\r\n"
    "      expect: {contains: sure}\r\n"
    "  expect:\r\n"
    "    tools: [{name: find, input: {id: 7}}, add]\r\n"
    "    contains: [' padded ']\r\n"
    "\r\n"
    "- {name: 'sells', message: \"a phone\"}"
)


def content(paid):
    return (paid.root / FILE).read_bytes().decode()


def test_a_card_changes_only_what_was_edited(app, paid):
    paid.write(FILE, WRITTEN.encode())
    assert "details of its tools" in app.get("/card?id=shop/greets").text
    assert app.post("/save", card_form(app, "shop/greets")).status == 204
    assert content(paid) == WRITTEN

    changes = {"message": ["yes", "017"], "origin": [1, -1], "contains": "padded\nno"}
    app.post(
        "/save", card_form(app, "shop/greets", **changes, tools="find", other_tools="pay", anyway=1)
    )

    assert content(paid) == (
        WRITTEN.replace("    - hello\r\n", "")
        .replace("say: no", 'say: "yes"')
        .replace("sure}\r\n", 'sure}\r\n    - "017"\r\n')
        .replace("add]", "pay]")
        .replace("' padded ']", "' padded ', \"no\"]")
    )


def test_one_message_becomes_several(app, paid):
    paid.write(FILE, WRITTEN.encode())
    form = card_form(app, "shop/sells", message=["a phone", "red"], origin=[0, -1], name="sold")
    assert app.post("/save", form).headers["Location"] == "/card?id=shop%2Fsold&saved=1"
    assert content(paid).endswith("\r\n- {name: sold, messages: [a phone, red]}")


def test_a_card_that_would_not_load_is_not_saved(app, paid):
    before = content(paid)
    for change, problem in (
        ({"name": "sells"}, "already a card shop/sells"),
        ({"message": " "}, "at least one message"),
        ({"mentions": "!"}, "has no word in it"),
    ):
        assert problem in app.post("/save", card_form(app, "shop/greets", **change)).text
    assert content(paid) == before


def answered(app, form, conflict, side):
    keep = re.search(rf'value="({side} \w+)"', conflict.html)[1]
    return app.post("/save", {**form, "keep": keep})


@pytest.mark.parametrize(("side", "said"), [("mine", "hey"), ("theirs", "hi")])
def test_only_the_part_that_both_changed_is_asked_about(app, paid, side, said):
    paid.write(FILE, WRITTEN.encode())
    form = card_form(app, "shop/greets", outcome="answer", message=["hey", "no"])
    theirs = WRITTEN.replace("017", "018").replace("hello", "hi")
    paid.write(FILE, theirs.encode())

    conflict = app.post("/save", form)
    assert (conflict.status, content(paid)) == (409, theirs)
    assert "The customer says" in conflict.text and "Yourshey Theirshi" in conflict.text

    answered(app, form, conflict, side)
    both = theirs.replace("']\r\n", "']\r\n    outcome: answer\r\n")
    assert content(paid) == both.replace("- hi", f"- {said}")


def test_an_answer_does_not_cover_a_later_conflict(app, paid):
    paid.write(FILE, "- name: a\n  message: hi\n")
    form = code_form(app, "- name: a\n  message: mine\n")
    paid.write(FILE, "- name: a\n  message: theirs\n")
    conflict = app.post("/save", form)
    paid.write(FILE, "- name: a\n  message: later\n")
    assert "later" in answered(app, form, conflict, "mine").text
    assert "later" in content(paid)


def test_edits_that_merge_into_a_file_that_would_not_load_are_asked_about(app, paid):
    paid.write(FILE, text := "- name: a\n  message: hi\n")
    form = code_form(app, f"{text}  page: /a\n")
    paid.write(FILE, f"{text}  page: /b\n")
    answered(app, form, app.post("/save", form), "mine")
    assert content(paid) == f"{text}  page: /a\n"


def test_a_card_that_was_replaced_can_be_saved_as_a_new_one(app, paid):
    paid.write(FILE, "- {message: hi, expect: {contains: a}}\n")
    form = card_form(app, "shop/case 1", contains="mine")
    paid.write(FILE, other := "- {message: bye, expect: {contains: b}}\n")
    assert "Save it as a new card" in app.post("/save", form).text
    app.post("/save", {**form, "as_new": 1})
    assert content(paid).startswith(other) and "- mine" in content(paid)


def test_a_renamed_red_stays_red_and_is_not_bought_again(app, paid):
    paid.flow("shop", scenario("fails", "hello", expect={"contains": "never"}))
    paid.commit()
    assert paid.cli("run", "--all", "--yes").code == 1
    app.post("/save", card_form(app, "shop/fails", name="renamed", flow="Help"))
    paid.commit()
    paid.provider.answer, calls = lambda request: "never", len(paid.provider.requests)

    card = app.get("/card?id=help/renamed")
    assert "FAILED" in card.text and "row=shop%2Ffails" in card.html
    again = paid.cli("run", "--affected", "--yes", "--base", "HEAD~1")
    assert again.code == 1 and "shop/fails" not in again.out
    assert len(paid.provider.requests) == calls


def test_undo_keeps_what_was_written_after_the_delete(app, paid):
    paid.write(FILE, first := "- name: a  # why\n  message: hi\n")
    app.post("/card/delete", card_form(app, "shop/a"))
    app.post("/save", {"editor": "new", "flow": "shop", "message": "new", "origin": -1})
    later = content(paid)
    app.post("/card/undo", hidden_fields(app.get("/")))
    assert first in content(paid) and app.get("/card?id=shop/new").status == 200, later


def test_a_cards_errors_name_its_boxes(app):
    for change, problem in (
        ({"page": "pricing"}, "“Page” must start with /"),
        ({"context": "just words"}, "needs a name and a value"),
        ({"context": "cart = [1"}, "a bracket or a quote"),
    ):
        assert problem in app.post("/save", card_form(app, "shop/greets", **change)).text


def test_code_that_would_not_load_is_not_saved(app, paid):
    before = content(paid)
    wrong = app.post("/save", code_form(app, "- name: a\n  message: hi\n  expect: {contain: x}\n"))
    twice = app.post("/save", code_form(app, "\n- {name: helps, flow: help, message: hi}\n"))
    assert f"{FILE}:3" in wrong.text
    assert f"{FILE}:2 there is already a scenario help/helps" in twice.text
    assert content(paid) == before


def test_the_code_view_mends_a_broken_file(app, paid):
    paid.write(FILE, "- name: [\n")
    assert app.post("/save", code_form(app, "- name: a\r\n  message: hi\r\n")).status == 204
    assert content(paid) == "- name: a\n  message: hi\n"


def test_only_scenario_files_are_read_or_written(app, paid):
    for file in ("budget.yaml", "bot.py", "scenarios/../budget.yaml", "scenarios/new.yaml"):
        assert app.get(f"/code?file={file}").status == 404
        assert app.post("/save", {"editor": "code", "file": file, "text": ""}).status == 404
    assert app.post("/save", {"editor": "prompt", "file": "system.md", "text": ""}).status == 404
    app.post("/save", {"editor": "new", "flow": "../..", "message": "hi", "origin": -1})
    assert (paid.root / "scenarios/unnamed.yaml").exists()


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "BOT_TOKEN"])
def test_a_key_in_a_file_is_neither_sent_nor_lost(app, paid, variable):
    key = "sk-live-0123456789abcdef"
    paid.write(".env", f"{variable}={key}\n")
    paid.write(FILE, f"- name: a\n  message: use {key}\n")
    assert key not in app.get("/card?id=shop/a").html + app.get(f"/code?file={FILE}").html
    app.post("/save", code_form(app, "- name: b\n  message: use [redacted]\n"))
    app.post("/save", card_form(app, "shop/b", name="c"))
    assert content(paid) == f"- name: c\n  message: use {key}\n"


def test_a_new_card_shows_the_turn_budget_and_the_nearest(app, paid):
    paid.budget(turns={"total": 5})
    form = {"editor": "new", "flow": "shop", "message": ["A phone", "no"], "origin": [-1, -1]}
    text = app.post("/preview", form).text
    assert "6 of 5 turns +2" in text and "1 over its cap" in text
    assert "shop/sells It opens with the same message" in text
    assert "no check that can fail" in text

    app.post("/save", {**form, "name": "asks", "contains": "017", "context": "plan = basic"})
    assert content(paid).endswith(
        "- name: asks\n  context:\n    plan: basic\n  messages:\n  - A phone\n"
        '  - "no"\n  expect:\n    contains:\n    - "017"\n'
    )
    assert "already a card shop/asks" in app.post("/save", {**form, "name": "asks"}).text


def test_a_foreign_file_is_read_only_until_it_is_imported(app, paid):
    file = "scenarios/Shop-testSpec.yaml"
    original = paid.write(file, foreign.CLASSIC).read_bytes()
    ids = re.findall(r'href="(/card[^"]*)"', app.get("/").html)
    [card, *_] = (id for id in ids if "Shop" in id)
    assert "Import it to edit" in app.get(card).text
    assert "read-only" in app.post("/save", code_form(app, "- message: hi\n", file)).text

    assert app.post("/import", {"file": file}).status == 204

    assert re.findall(r'href="(/card[^"]*)"', app.get("/").html) == ids
    assert "read-only" not in app.get(card).text
    assert (paid.root / f"{file}.imported").read_bytes() == original


def test_a_promptfoo_file_is_offered_for_import_and_is_read_only(app, paid):
    file = "scenarios/old.yaml"
    case = {"vars": {"q": "hi there"}, "assert": [{"type": "contains", "value": "hi"}]}
    paid.write(file, {"prompts": ["{{q}}"], "providers": ["openai:gpt-4.1"], "tests": [case]})
    assert f"{file} is a promptfoo file, so its tests have no cards yet" in app.get("/").text
    assert "read-only" in app.post("/save", code_form(app, paid.read(FILE), file)).text

    app.post("/import", {"file": file})

    assert f"# Imported from {file}" in paid.read(file)
    cards = app.get("/").text
    assert "hi there" in cards and "promptfoo" not in cards


def test_criteria_with_no_judge_are_warned_of_before_they_are_paid_for(app):
    warning = "cannot pass yet. It needs a model to judge the reply"
    form = card_form(app, "shop/greets")
    assert warning not in app.post("/preview", form).text
    assert warning in app.post("/preview", {**form, "criteria": "It is polite."}).text


def test_a_card_that_shares_an_anchor_is_edited_by_itself(app, paid):
    first = "- {name: a, message: hi, expect: &same {contains: hi}}\n"
    paid.write(FILE, first + "- {name: b, message: hi there, expect: *same}\n")
    app.post("/save", card_form(app, "shop/a", contains="hello"))
    assert [each["expect"]["contains"] for each in yaml.safe_load(content(paid))] == ["hello", "hi"]


def test_a_yaml_file_that_the_config_names_is_imported_under_its_own_name(app, paid):
    file = "specs/Shop-testSpec.yaml"
    original = paid.write(file, foreign.CLASSIC).read_bytes()
    paid.configure(scenarios=[file])
    config, ids = paid.read("orchestrator.yaml"), re.findall(r"/card[^\"]*", app.get("/").html)
    assert "Import it to edit" in app.get(ids[0]).text

    assert app.post("/import", {"file": file}).status == 204

    assert re.findall(r"/card[^\"]*", app.get("/").html) == ids
    assert "read-only" not in app.get(ids[0]).text
    assert (paid.root / f"{file}.imported").read_bytes() == original
    assert len([*(paid.root / "specs").iterdir()]) == 2
    assert paid.read("orchestrator.yaml") == config


def test_another_file_that_the_config_names_says_who_can_import_it(app, paid):
    paid.write("cases.json", '[{"name": "a", "message": "hi"}]')
    paid.configure(scenarios=["cases.json"])
    text = app.get("/card?id=cases/a").text
    assert "because orchestrator.yaml names this very file" in text
    assert "Ask whoever looks after orchestrator.yaml to name the file's folder" in text
    assert app.post("/import", {"file": "cases.json"}).status == 422


def test_widgets_that_the_bot_showed_in_a_run_are_offered(app, paid):
    paid.write("bot.py", "def reply(message):\n    return {'text': message, 'widgets': ['map']}\n")
    offer = 'name="widget" value="map"'
    assert offer not in app.get("/new").html
    paid.run(scenario="greets")
    assert offer in app.get("/new").html


def test_a_promptfoo_file_that_the_config_names_is_imported_from_its_error(app, paid):
    case = {"vars": {"q": "hi there"}, "assert": [{"type": "contains", "value": "hi"}]}
    paid.write("old.yaml", {"prompts": ["{{q}}"], "providers": ["openai:gpt-4.1"], "tests": [case]})
    paid.configure(scenarios=["old.yaml"])
    assert 'href="/code?file=old.yaml' in app.get("/").html
    assert "Import it to edit" in app.get("/code?file=old.yaml").text

    app.post("/import", {"file": "old.yaml"})

    assert "# Imported from old.yaml" in paid.read("old.yaml")
    assert "hi there" in app.get("/").text


def test_saving_a_card_keeps_its_own_checks_and_tool_order(app, paid):
    kept = "    check: [checks:holds, {run: ./rows.sh, prints: 1}]\n    tool_order: [find, book]\n"
    paid.write(FILE, f"- name: books\n  message: hi\n  expect:\n{kept}")
    app.post("/save", card_form(app, "shop/books", contains="booked"))
    assert kept in content(paid) and "booked" in content(paid)
