"""A failure on replies that were recorded for another date is no red."""

import re
from datetime import date, timedelta

import pytest

from orchestrator.engine import scheduler
from orchestrator.engine.attempt import attempt
from tests.support.paid import BOT, scenario

BOOKING = """
def reply(message, session):
    now = pathlib.Path("clock").read_text()
    day = ask([{"role": "system", "content": now}, {"role": "user", "content": message}])
    if message == "book" and day <= now[:10]:
        IN_THE_PAST
    return "Booked."
"""


def tomorrow(request):
    today = re.search(r"\d{4}-\d\d-\d\d", str(request.body))[0]
    return str(date.fromisoformat(today) + timedelta(days=1))


def record(paid, in_the_past="return 'That is in the past.'"):
    paid.write("bot.py", BOT + BOOKING.replace("IN_THE_PAST", in_the_past))
    paid.configure(bot={"repeatable": True}, recordings={"mask": [r"\d+-\d+-\d+ \d+:\d+"]})
    paid.provider.answer = tomorrow
    booked = {"contains": "Booked"}
    paid.flow("a", scenario("books", "hi", "book", expect=booked), scenario("z", expect=booked))
    assert run_at(paid, "2026-03-02 09:00").verdict == "passed"


def run_at(paid, now, **options):
    paid.write("clock", now)
    return paid.run(flow="a", **options)


def booking(run):
    return next(result for result in run.results if result.name == "books")


@pytest.mark.parametrize("in_the_past", ["return 'That is in the past.'", "raise ValueError(day)"])
def test_only_the_scenario_that_failed_is_bought_fresh(paid, in_the_past):
    record(paid, in_the_past)
    before = paid.provider.bill
    run = run_at(paid, "2026-03-04 10:00")
    assert (run.verdict, len(run.results), len(paid.provider.requests)) == ("passed", 2, 5)
    assert run.spent_usd == booking(run).spent_usd == paid.provider.bill - before
    assert run.saved_usd < run.spent_usd  # only the other scenario's one call was saved
    assert not booking(run).reused
    assert "another date" in booking(run).notes[-1]
    assert run_at(paid, "2026-03-04 11:00").spent_usd == 0


def test_without_money_it_is_not_run(paid):
    record(paid)
    run = run_at(paid, "2026-03-04 10:00", recorded_only=True)
    assert (booking(run).status, run.exit_code, len(paid.provider.requests)) == ("not_run", 4, 3)
    assert "needs fresh replies" in booking(run).notes[0]


def test_without_money_the_whole_conversation_is_left_to_be_priced(paid, monkeypatch):
    record(paid)
    seen = {}

    async def watched(scenario, call_log, *args, **options):
        made = await attempt(scenario, call_log, *args, **options)
        seen[scenario.name] = made.needs_fresh_replies, call_log.record()
        return made

    monkeypatch.setattr(scheduler, "attempt", watched)
    run_at(paid, "2026-03-04 10:00", recorded_only=True)
    needs_fresh_replies, calls = seen["books"]
    assert (needs_fresh_replies, calls.cache_miss.turn, calls.calls) == (True, 1, ())
    assert calls.cache_miss.input_tokens > 0
    assert not seen["z"][0]


def test_a_true_red_stands_and_gets_no_second_chance_on_the_same_day(paid):
    record(paid)
    paid.provider.answer = lambda request: "2020-01-01"
    for now in ("2026-03-04 10:00", "2026-03-04 17:30"):
        assert (run_at(paid, now).verdict, len(paid.provider.requests)) == ("failed", 5)
