"""What a run says when a repeat is not free, and that its advice works."""

import pytest

from orchestrator.history.evidence import SECOND_ATTEMPT
from tests.support.paid import BOT, numbered, scenario

CLOCK = """
import datetime, uuid
plain = ask

def ask(messages):
    now = datetime.datetime.now() + datetime.timedelta(days=DAYS())
    lines = [f"Today is {now:%A, %B %d, %Y}.", f"Session {uuid.uuid4()}", f"It is {now}."]
    return plain([{"role": "system", "content": "\\n".join(lines[LINES])}, *messages])
"""


@pytest.fixture
def bot(paid, tmp_path_factory):
    """Writes the bot with some of those lines. Its clock is moved from outside the project."""
    days = tmp_path_factory.mktemp("clock") / "days"
    days.write_text("0")

    def write(lines):
        code = f"DAYS = lambda: int(open({str(days)!r}).read())\nLINES = {lines}\n"
        paid.write("bot.py", BOT + code + CLOCK)
        return days

    return write


def test_the_line_that_a_run_prints_makes_repeats_free_next_month_too(paid, bot):
    days = bot(slice(3))
    paid.flow("orders", *numbered(2, turns=2))

    def printed():
        return paid.cli("run", "--all", "--yes").out

    assert "paid again" not in printed()
    output = printed()
    words = " ".join(output.split())
    assert "2 scenarios paid again ($0.0" in words
    assert "system prompt, line 3. was: It is 20" in words
    (line,) = (line for line in output.splitlines() if line.startswith("recordings:"))
    config = paid.root / "orchestrator.yaml"
    config.write_text(f"{config.read_text()}\n{line}\n")
    assert not {"unchanged.", "matched"} & set(printed().split())
    days.write_text("41")
    run = paid.run(all=True, yes=True)
    assert (run.verdict, run.spent_usd, run.notes) == ("passed", 0, ())


def test_a_changed_bot_is_not_told_to_mask_but_an_idle_mask_is_named(paid):
    paid.configure(recordings={"mask": ["ORD-[0-9]+", "shop"]})
    paid.flow("orders", *numbered(1))
    paid.run(all=True, yes=True)
    paid.write("system.md", "You are a shop assistant since 2026-01-05.\n")
    (note,) = paid.run(all=True, yes=True).notes
    assert note.startswith("The mask 'ORD-[0-9]+' matched nothing")


def test_a_red_with_a_made_up_id_in_its_prompt_is_replayed(paid, bot):
    bot(slice(1, 2))
    paid.flow("orders", scenario("asks", "hello"))
    paid.provider.script("Go away.")
    assert paid.run(all=True, yes=True).exit_code == 1
    again = paid.run(all=True, yes=True)
    assert (again.exit_code, again.spent_usd) == (1, 0)
    assert SECOND_ATTEMPT not in again.results[0].notes


def test_a_run_that_evicts_says_so(paid):
    paid.configure(recordings={"max_megabytes": 0.002})
    paid.flow("orders", *numbered(3))
    (note,) = paid.run(all=True, yes=True).notes
    assert note.startswith("This run evicted")


@pytest.mark.parametrize(
    "row", ['{"id": n, "stock": stock}', '{"id": str(uuid.uuid4()), "n": stock}']
)
def test_a_long_result_in_which_every_row_changes_is_compared(paid, row):
    """Cubic work would block the gateway for minutes, and `spawn` would give up."""
    rows = f"json.dumps([{row} for n in range(3000)], indent=2)"
    added = f"stock = pathlib.Path('stock').read_text()\n    message += {rows}\n    turn = "
    paid.write("bot.py", "import uuid\n" + BOT.replace("turn = ", added))
    paid.provider.answer = lambda request: "hello"
    paid.flow("a", scenario("rows", "hello"))
    for stock in ("1", "2"):
        paid.write("stock", stock)
        assert paid.spawn("run", "--flow", "a").code == 0
    assert len(paid.provider.requests) == 2
