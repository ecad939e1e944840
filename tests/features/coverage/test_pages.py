import re
import time
from html import unescape

from markupsafe import Markup

from tests.features.coverage.test_draft import Writing
from tests.support.ruled import THINGS, blind_gate, gate, rule, set_up
from tests.support.ui import app_of, hidden_fields

HOSTILE = "Never print <script>alert(1)</script> anywhere."


def shop(paid):
    set_up(paid, THINGS[:2], [gate("helmets"), blind_gate("saddles")], Writing())
    return paid


def press(app, **changes):
    """Presses the screen's button, and returns the page on which that ends."""
    address = app.post("/rules", hidden_fields(app.get("/rules")) | changes).headers["Location"]
    while address.startswith("/live"):
        time.sleep(0.05)
        address = app.get(f"{address}?part=1").headers.get("Location", address)
    return app.get(address)


def test_the_report_lists_the_gaps_first_and_a_rule_stays_text(paid):
    shop(paid).write("system.md", paid.read("system.md") + HOSTILE)
    paid.cli("run", "--all", "--yes", "--html", "before.html")
    assert "0 of 3 rules guarded" in paid.read("before.html")
    paid.cli("coverage", "--prove")
    paid.cli("report", "--html", "after.html")
    section = paid.read("after.html").partition('id="coverage"')[2]
    text = unescape(Markup(section).striptags())
    assert text.index(f"UNGUARDED {rule('saddles')}") < text.index(f" GUARDED {rule('helmets')}")
    assert "by shop/helmets time system.md:2" in text
    assert "&lt;script&gt;alert" in section


def test_the_app_takes_a_rule_from_unproven_to_guarded_and_names_no_command(paid):
    with app_of(shop(paid)) as app:
        pages = [app.get("/rules"), press(app), press(app)]
    statuses = [re.findall(r"\b(?:UN)?(?:GUARDED|PROVEN)\b", page.text) for page in pages]
    assert statuses == [["UNPROVEN"] * 2, ["GUARDED", "UNGUARDED"], ["GUARDED"] * 2]
    assert "New check on shop/saddles manners" in pages[2].text
    assert not any(re.search(r"--\w|`", page.text) for page in pages)


def test_the_app_spends_nothing_if_the_price_has_risen(paid):
    with app_of(shop(paid)) as app:
        sent = len(paid.provider.requests)
        assert "nothing was started" in press(app, shown="$0.00").text
    assert len(paid.provider.requests) == sent
