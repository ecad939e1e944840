"""Chat logs as spreadsheets, help desks and phones save them."""

import json
from datetime import UTC, datetime

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.corpus.chat_logs import read_conversations
from orchestrator.corpus.logs.records import Sides
from tests.support.workbooks import workbook

ASKED = [[("user", "In stock?"), ("assistant", "Yes")]]


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(folder, notes):
    return lambda content, name="log.csv", named=None: read_conversations(
        folder.write(name, content), notes, named
    )


def said(conversations):
    return [[(m.role, m.text) for m in each.messages] for each in conversations]


def dated(*times):
    return "timestamp;question;answer\n" + "".join(f"{time};Hi;Hello\n" for time in times)


@pytest.mark.parametrize(
    "time",
    [
        *("Mar 25, 2026 3:15 PM", "25 March 2026 at 3:15\u202fp. m.", "25-Mar-26 15:15"),
        *("202603251515", "20260325151500", "20260325T151500Z", "2026/03/25 15:15:00 UTC"),
        *("25/03/2026 15:15", "3/25/26 3:15 PM", "25.03.2026 15:15", "25.3.2026 15.15"),
        *("46106.635416667", "46106,635416667", "1774451700", "1774451700000000000"),
        "Wed, 25 Mar 2026 10:15:00 EST",
        "Wed Mar 25 2026 16:15:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_a_time_is_read_whole(read, notes, time):
    assert read(dated(time))[0].timestamp == datetime(2026, 3, 25, 15, 15, tzinfo=UTC)
    assert notes == []


@pytest.mark.parametrize("time", ["15:15", "March 25", "12", "1.77445E+12", "31/31/2026"])
def test_part_of_a_time_is_refused(read, time):
    with pytest.raises(BadInput, match=r"log\.csv:2: .* is not a time"):
        read(dated(time))


@pytest.mark.parametrize(
    ("times", "note"),
    [
        (("02/03/2026", "25/03/2026"), None),
        (("03/02/2026", "03/25/2026"), None),
        (("02.03.2026", "2026-03-04"), None),
        (("02/03/2026", "04/03/2026"), "day first"),
        (("03/02/2026", "03/04/2026"), "month first"),
    ],
)
def test_a_column_has_one_order_of_day_and_month(read, notes, times, note):
    found = [each.timestamp for each in read(dated(*times))]
    assert (found[0].day, found[0].month, found[1].month) == (2, 3, 3)
    assert note in notes[0] if note else notes == []


def test_both_orders_in_one_column_are_refused(read):
    with pytest.raises(BadInput, match=r':3: "03/25/2026" has the month first, .* line 2 the day'):
        read(dated("25/03/2026", "03/25/2026"))


def test_a_date_and_a_time_column_are_one_time_and_a_duration_is_none(read):
    [found] = read("Date,Time,question,answer\n25/03/2026,3:15 PM,Hi,Hello\n")
    assert found.timestamp == datetime(2026, 3, 25, 15, 15, tzinfo=UTC)
    assert read("time,question,answer\n46106,Hi,Hello\n")[0].timestamp is None


@pytest.mark.parametrize(
    ("key", "id", "lengths"),
    [
        ("user_id", "anonymous", [4, 2]),
        ("chat_id", "4711", [4, 2]),
        ("session_id", "anonymous", [4, 2]),
        ("ticket_id", "4711", [6]),
    ],
)
def test_a_long_gap_ends_a_conversation_unless_its_id_is_its_own(read, key, id, lengths):
    rows = "".join(f"{id},2026-03-{t},Hi,Hello\n" for t in ("01 10:00", "01 10:05", "19 09:00"))
    found = read(f"{key},timestamp,question,answer\n{rows}")
    assert [len(each.messages) for each in found] == lengths
    assert len({each.id for each in found}) == len(lengths)


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("customer", "bot"),
    [("client", "user"), ("customer", "Maria"), ("Ana", "Shop Bot"), ("Inbound", "Outbound")],
)
def test_roles_are_read_from_the_set_that_the_file_has(read, notes, customer, bot, as_json):
    rows = [(customer, "In stock?"), ("N/A", "Chat assigned"), (bot, "Yes")]
    if as_json:
        found = read(json.dumps({"messages": [{"role": r, "content": c} for r, c in rows]}), "a")
    else:
        found = read("role,content\n" + "".join(f"{role},{text}\n" for role, text in rows))
    assert said(found) == ASKED
    assert any("from `N/A` is left out" in note for note in notes)
    assert any(f"from `{bot}` is read as the bot's" in note for note in notes)


def test_a_role_in_wide_letters_is_the_same_role(read):
    assert said(read("role,text\nｕｓｅｒ,In stock?\nbot,Yes\n")) == ASKED


@pytest.mark.parametrize("roles", [("human", "user"), ("agent", "bot"), ("Ana", "Ben")])
def test_roles_that_do_not_tell_the_sides_are_both_named(read, roles):
    with pytest.raises(BadInput, match="who the customer is: `{}`.*`{}`".format(*roles)):
        read("sender,text\n{},Hi\n{},Hello\n".format(*roles))


@pytest.mark.parametrize(
    "header",
    [
        "Ｑｕｅｓｔｉｏｎ;Answer",
        "Questions;Answers",
        "question;expected_answer",
        "Answers\nQuery;Ground Truth",
    ],
)
def test_ordinary_headings_are_read(read, header):
    assert said(read(f"{header}\nIn stock?;Yes\n")) == ASKED


def test_columns_can_be_named(read):
    text = "Sender,They wrote,Draft,We wrote\nAna,In stock?,No,Yes\n"
    assert said(read(text, named=Sides("they wrote", "We wrote"))) == ASKED
    with pytest.raises(BadInput, match="has no column `Reply`"):
        read(text, named=Sides("They wrote", "Reply"))


def test_a_workbook_is_a_log(read):
    when = datetime(2026, 3, 25, 15, 15)
    rows = [["Chats"], ["Conversation ID", "Timestamp", "Role", "Text"]]
    rows += [[7, when, "customer", "In stock?"], [None, when, "bot", "Yes"]]
    found = read(workbook(rows, merged=["A1:D1", "A3:A4"]), "log.xlsx")
    assert (said(found), found[0].id, found[0].line) == (ASKED, "7", 3)
    assert found[0].timestamp == when.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "[25.03.26, 10:14:00] Shop: \u200eMessages and calls are end-to-end encrypted.\r\n"
        "[25.03.26, 10:15:00] Ana: Is the lamp in stock\r\nin red: or blue?\r\n"
        "\u200e[25.03.26, 10:15:30] Ana: \u200eimage omitted\r\n"
        "[25.03.26, 14:00:00] Shop: Yes\r\n[28.03.26, 09:00:00] Ana: Hi\r\n",
        "3/25/26, 10:14\u202fAM - Messages and calls are end-to-end encrypted.\n"
        "3/25/26, 10:15\u202fAM - +34 600 000 000: Is the lamp in stock\nin red: or blue?\n"
        "3/25/26, 10:15\u202fAM - +34 600 000 000: <Media omitted>\n"
        "3/25/26, 2:00\u202fPM - Shop: Yes\n3/28/26, 9:00\u202fAM - +34 600 000 000: Hi\n",
    ],
    ids=["iphone", "android"],
)
def test_a_whatsapp_export_is_a_log(read, notes, text):
    found = read(text.encode(), "_chat.txt")
    asked = "Is the lamp in stock\nin red: or blue?"
    assert said(found) == [[("user", asked), ("assistant", "Yes")], [("user", "Hi")]]
    assert found[0].timestamp == datetime(2026, 3, 25, 10, 15, tzinfo=UTC)
    assert found[0].messages[0].attachments == 1
    assert "is read as the customer's" in notes[0]


def test_a_log_that_is_not_unicode_gets_a_note(read, notes):
    [found] = read("question,answer\nHola¿cuánto es?,Cinco\n".encode("cp1252"))
    assert found.messages[0].text == "Hola¿cuánto es?"
    assert "Windows-1252" in notes[0]
