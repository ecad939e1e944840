"""Editing cards in Chromium, as someone does who never opens a file."""

from itertools import cycle

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.paid import MODEL, scenario
from tests.support.ui import app_of

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

FILE = "scenarios/cancel.yaml"
WRITTEN = """\
# Cancelling.
- name: leaves
  history: [{role: agent, message: Welcome back, topic: greeting}]
  message: I want to cancel my plan
  expect:
    contains: [
      cancel,  # the verb
      plan  # the noun
    ]
"""


@pytest.fixture
def page(browser, paid):
    """On a chat bot with one card. The test fails if the page's script throws."""
    providers = {"openai": {"base_url": paid.provider.openai_url}}
    bot = {"chat": {"system": "system.md"}, "model": MODEL}
    paid.write("orchestrator.yaml", {"bot": bot, "providers": providers})
    paid.write(FILE, WRITTEN)
    with app_of(paid) as app, browser.new_context(base_url=app.url) as context:
        errors = []
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        page.goto(app.link)
        yield page
    assert errors == []


def ready(page):
    expect(page.locator("#preview:not(:has(.spinner))")).to_be_attached()


def visit(page, address):
    page.goto(address)
    ready(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def box(page, name):
    return page.locator(f"#editor [name={name}]")


def save(page, button="Save"):
    with page.expect_navigation():
        press(page, button)
    expect(page.locator("#state")).to_have_text("Saved")


def entries(paid):
    return yaml.safe_load(paid.read(FILE))


def test_every_part_of_a_card_has_a_control_and_a_delete_can_be_undone(page, paid):
    paid.flow("billing", scenario("pays"))
    visit(page, "/card?id=cancel/leaves")
    box(page, "flow").fill("Billing")
    box(page, "contains").fill("cancel\nplan\nsorry")
    box(page, "context").fill("seats = 3\nlanguage: es")
    box(page, "earlier").fill("Welcome")
    press(page, "Add an earlier message")
    page.keyboard.type("Thanks")
    page.get_by_label("In the smoke set").check()
    page.get_by_role("radio", name="Observation").check()
    box(page, "why").fill("Still being tuned")
    page.reload()
    ready(page)
    save(page)

    assert entries(paid)[0] == {
        "name": "leaves",
        "flow": "billing",
        "tier": "observation",
        "why": "Still being tuned",
        "smoke": True,
        "context": {"seats": 3, "language": "es"},
        "history": [
            {"role": "agent", "message": "Welcome", "topic": "greeting"},
            {"role": "user", "message": "Thanks"},
        ],
        "message": "I want to cancel my plan",
        "expect": {"contains": ["cancel", "plan", "sorry"]},
    }
    saved = paid.read(FILE)
    assert "cancel,  # the verb\n      plan,  # the noun\n      sorry\n" in saved

    press(page, "Delete")
    expect(page.locator(".card")).to_have_count(1)
    assert paid.read(FILE) == "# Cancelling.\n[]\n"
    press(page, "Undo")
    expect(page.locator("h1")).to_have_text("leaves")
    assert paid.read(FILE) == saved


def test_an_edit_follows_a_case_that_moved_and_both_sides_additions_are_kept(page, paid):
    cases = [{"message": said, "expect": {"contains": [said]}} for said in ("a", "b", "c")]
    paid.write(FILE, cases[1:])
    visit(page, "/card?id=cancel/case 2")
    box(page, "contains").fill("c\nmine")
    paid.write(FILE, cases)
    page.reload()
    expect(page.locator("h1")).to_have_text("case 3")
    expect(box(page, "contains")).to_have_value("c\nmine")
    paid.write(FILE, [cases[0], cases[2], cases[1]])
    save(page)

    box(page, "contains").fill("c\nmine\nagain")
    paid.replace(FILE, "- mine", "- mine\n    - theirs")
    save(page)
    words = [entry["expect"]["contains"] for entry in entries(paid)]
    assert words == [["a"], ["c", "mine", "theirs", "again"], ["b"]]


def test_a_prompt_is_merged_and_an_empty_one_is_asked_about(page, paid):
    paid.write("system.md", "Be kind.\nBe brief.\n")
    visit(page, "/prompt")
    box(page, "text").fill("Be very kind.\nBe brief.\n")
    paid.write("system.md", "Be kind.\nBe quick.\n")
    save(page)
    box(page, "text").fill("")
    press(page, "Save")
    expect(page.locator("dialog")).to_contain_text("The prompt is empty")
    assert paid.read("system.md") == "Be very kind.\nBe quick.\n"


def test_a_new_card_joins_the_flow_that_exists_and_is_warned_of(page, paid):
    visit(page, "/new")
    box(page, "flow").fill("Cancel")
    box(page, "message").fill("Refund me")
    box(page, "contains").fill("refund")
    box(page, "not_contains").fill("Refund")
    page.get_by_label("Must use these tools: choose").click()
    box(page, "other_tools").fill("teleport")
    press(page, "Save")
    expect(page.locator("dialog li")).to_contain_text(["No reply can pass", "called teleport"])
    save(page, "Save anyway")
    assert "id=cancel%2FRefund" in page.url and len(entries(paid)) == 2


def test_a_flaky_card_becomes_an_observation_and_a_renamed_one_keeps_its_record(page, paid):
    replies = cycle(["no", "cancel plan"])
    paid.provider.answer = lambda request: next(replies)
    for _ in range(3):
        paid.run(scenario="leaves", fresh=True)
    visit(page, "/card?id=cancel/leaves")
    box(page, "name").fill("goes")
    save(page)
    expect(page.locator(".title .strip")).to_have_text("✕●✕")

    save(page, "Make it an observation")
    [entry] = entries(paid)
    assert entry["tier"] == "observation" and "passed 1 of 3" in entry["why"]
    assert "review-date" not in paid.cli("lint").out


def test_each_tab_has_its_own_draft_and_a_discard_can_be_undone(page):
    tabs = {"first": page, "second": page.context.new_page()}
    for text, tab in tabs.items():
        visit(tab, "/new")
        expect(box(tab, "message")).to_have_value("")
        box(tab, "message").fill(text)
    tabs["second"].close()
    page.reload()
    expect(box(page, "message")).to_have_value("first")

    press(page, "Discard changes")
    expect(box(page, "message")).to_have_value("")
    press(page, "Bring back what I discarded")
    expect(box(page, "message")).to_have_value("first")
    page.get_by_role("link", name="New card: second").click()
    expect(box(page, "message")).to_have_value("second")


def test_what_was_typed_into_a_card_outlives_its_removal(page, paid):
    visit(page, "/card?id=cancel/leaves")
    box(page, "not_contains").fill("typed")
    paid.write(FILE, "[]")
    page.reload()
    expect(box(page, "not_contains")).to_have_value("typed")
    save(page)
    assert entries(paid)[0]["expect"]["not_contains"] == ["typed"]


def test_a_card_from_a_chat_keeps_its_typing_when_the_chat_goes_on(page):
    for turn, said in enumerate(("hello", "and more"), 1):
        page.goto("/chat")
        page.get_by_label("Message").fill(said)
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".bot:not(.typing)")).to_have_count(turn)
        page.get_by_role("link", name="Save as a card").click()
        ready(page)
        if turn == 1:
            box(page, "contains").fill("typed")
    expect(box(page, "contains")).to_have_value("typed")
    assert [each.input_value() for each in box(page, "message").all()] == ["hello", "and more"]


def test_imported_checks_are_found_and_edited_and_an_imported_observation_is_switched(page, paid):
    checks = [
        {"type": "icontains", "value": "30 days (max)"},
        {"type": "not-contains", "value": "Voucher"},
        {"type": "icontains-any", "value": ["sorry", "apologies"]},
        {"type": "javascript", "value": "true"},
    ]
    case = {"description": "returns", "vars": {"q": "Can I return it?"}, "assert": checks}
    paid.write("pf.yaml", {"prompts": ["{{q}}"], "providers": [MODEL], "tests": [case]})
    assert paid.cli("import", "pf.yaml").code == 0
    for query, found in (
        ("I want to cancel my plan.", "leaves"),
        ("voucher “30 days (max)”", "returns"),
        ("welcome back!", "leaves"),
        ("apologies", "returns"),
    ):
        page.get_by_label("Search cards").fill(query)
        expect(page.locator(".card h3")).to_have_text([found])
    page.locator(".card").click()
    ready(page)
    expect(box(page, "contains")).to_have_value("30 days (max)")
    expect(box(page, "not_contains")).to_have_value("Voucher")
    assert "Not carried over" in box(page, "why").input_value()
    expect(page.locator("#preview")).to_contain_text("marked as an observation")

    box(page, "not_contains").fill("coupon")
    box(page, "one_of").fill("sorry | regret")
    page.get_by_role("radio", name="Gate").check()
    save(page)
    expect(page.locator(".title .tag")).to_have_text("Gate")
    [entry] = yaml.safe_load(paid.read("scenarios/pf.yaml"))
    patterns = [check["matches"] for check in entry["expect"].pop("json")]
    assert patterns == [r"(?i)30 days \(max\)", "(?i)sorry|regret"]
    assert entry["expect"] == {"not_contains": ["coupon"]} and "why" not in entry


@pytest.mark.parametrize("width", [390, 1280])
def test_the_save_bar_never_covers_the_box_that_has_the_focus(page, width):
    page.set_viewport_size({"width": width, "height": 500})
    visit(page, "/card?id=cancel/leaves")
    box(page, "name").fill("changed")
    for field in page.locator("#editor textarea:visible").all():
        field.focus()
        own, bar = field.bounding_box(), page.locator(".save").bounding_box()
        assert own["y"] + own["height"] <= bar["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_checks_on_a_message_and_on_every_reply_outlive_a_reload(page, paid):
    visit(page, "/card?id=cancel/leaves")
    press(page, "Add a message")
    page.keyboard.type("Yes, really")
    page.get_by_text("Check the reply to this message").last.click()
    box(page, "own_not_contains").last.fill("offer")
    page.get_by_text("Check every reply").click()
    box(page, "always_not_contains").fill("free")
    box(page, "tags").fill("vip")
    page.reload()
    ready(page)
    expect(box(page, "own_not_contains").last).to_be_visible()
    save(page)
    [entry] = entries(paid)
    assert entry["messages"][1] == {"say": "Yes, really", "expect": {"not_contains": ["offer"]}}
    assert (entry["always"], entry["tags"]) == ({"not_contains": ["free"]}, ["vip"])
