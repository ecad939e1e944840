import pytest

from tests.support.paid import BOT, scenario
from tests.support.provider import Answer


def test_our_own_time_out_is_named_and_running_again_does_not_hide_it(paid):
    paid.configure(timeout=1)
    paid.provider.answer = lambda request: Answer(request.said, delay=1.5)
    paid.flow("a", scenario("slow"))
    for _ in range(2):
        (result,) = paid.run(flow="a").results
        assert result.status == "errored"
        assert "no reply within 1 s (`timeout`" in result.failures[0]
        assert "client" not in result.failures[0]


IMPATIENT = BOT.replace("urlopen(request)", "urlopen(request, timeout=0.4)")
LEAVES_A_THREAD = (
    BOT
    + """
from concurrent.futures import ThreadPoolExecutor
patient = ask

def ask(messages):
    return ThreadPoolExecutor().submit(patient, messages).result(timeout=0.4)
"""
)


def sorry(name, *messages, **expect):
    return scenario(name, *messages, context={"swallow": True}, expect=expect)


@pytest.mark.parametrize("bot", [IMPATIENT, LEAVES_A_THREAD], ids=["hangs up", "leaves a thread"])
def test_a_fallback_after_the_bots_own_time_out_is_no_verdict(paid, bot):
    paid.write("bot.py", bot)
    paid.provider.answer = lambda request: Answer(request.said, delay=1.0)
    paid.flow(
        "a",
        sorry("would pass", not_contains="refund"),
        sorry("would fail", contains="hello"),
        sorry("names only a later reply", "one", "two", contains="Sorry"),
    )
    run = paid.run(flow="a")
    assert ([r.status for r in run.results], run.exit_code) == (["errored"] * 3, 4)
    assert all("without waiting for its model" in r.failures[0] for r in run.results)


def test_a_reply_that_came_too_late_is_bought_again_and_not_replayed_for_ever(paid):
    paid.write("bot.py", IMPATIENT)
    paid.provider.script(Answer(delay=1.0))
    paid.flow("a", sorry("slow once", not_contains="refund"))
    runs = [paid.run(flow="a", recorded_only=free) for free in (False, True, False, True)]
    assert [run.results[0].status for run in runs] == ["errored", "not_run", "passed", "passed"]
    assert len(paid.provider.requests) == 2


def test_a_scenario_that_expects_the_fallback_passes_with_a_note_and_repeats_for_free(paid):
    paid.write("bot.py", IMPATIENT)
    paid.provider.answer = lambda request: Answer(delay=1.0)
    paid.flow("a", sorry("slow", outcome="fallback"))
    for reused in (False, True):
        (result,) = paid.run(flow="a").results
        assert (result.status, result.reused) == ("passed", reused)
        assert "stopped waiting for a call to openai:gpt-4.1" in result.notes[0]
