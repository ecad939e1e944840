import asyncio

import pytest

from orchestrator.bots.protocol import BotError
from orchestrator.core.errors import BadInput
from tests.bots.harness import cancelled, is_running, until, written

BOT = "import os\nSEEN = os.environ['A'] + ' ' + os.environ['DB']\ndef reply(m): return SEEN"
PLAIN = "def reply(m): return m"


async def test_output_sets_what_the_bot_reads_on_import_and_what_teardown_sees(harness, folder):
    setup = {
        "run": "echo starting; echo \"export A='x=1'\"",
        "scenario": "echo DB=$ORCHESTRATOR_SCENARIO",
    }
    teardown = {"run": "echo run $A >> log", "scenario": "echo $A $DB $ORCHESTRATOR_SESSION >> log"}
    async with harness.python(BOT, setup=setup, teardown=teardown):
        assert await harness.texts("hi", name="one") == ["x=1 one"]
        assert await harness.texts("hi", name="two") == ["x=1 two"]
    one, two, last = [line.split() for line in folder.read("log").splitlines()]
    assert (one[:2], two[:2], last) == (["x=1", "one"], ["x=1", "two"], ["run", "x=1"])
    assert one[2] != two[2]


async def test_a_missing_module_still_stops_the_run_before_any_scenarios_setup(harness):
    with pytest.raises(BadInput, match="nowhere"):
        async with harness.python("import nowhere", setup={"scenario": "echo DB=1"}):
            pass


async def test_a_bot_that_does_not_start_even_with_its_variables_is_fatal(harness):
    async with harness.python(BOT, setup={"scenario": "echo DB=1"}):
        with pytest.raises(BotError, match="KeyError: 'A'") as caught:
            await harness.converse("hi")
    assert caught.value.fatal


@pytest.mark.parametrize(
    ("setup", "source", "message"),
    [
        ("echo DB=secret; echo full; exit 3", PLAIN, r"exited with code 3\s+full$"),
        ({"run": "echo DB=secret; sleep 600", "timeout": 0.3}, PLAIN, r"within 0.3 s"),
        ("echo DB=secret", "import nowhere", "nowhere"),
    ],
)
async def test_teardown_follows_a_failed_start(harness, folder, setup, source, message):
    with pytest.raises(BadInput, match=message) as caught:
        async with harness.python(source, setup=setup, teardown="echo $DB > log"):
            pass
    assert folder.read("log") == "secret\n" and "DB=secret" not in str(caught.value)


async def test_a_scenarios_failed_setup_costs_it_alone_and_a_failed_teardown_shows(harness):
    setup = {"scenario": "test $ORCHESTRATOR_SCENARIO = good"}
    async with harness.python(PLAIN, setup=setup, teardown="echo busy >&2; exit 1"):
        with pytest.raises(BotError, match="setup command for the scenario exited") as caught:
            await harness.converse("hi", name="bad")
        assert not caught.value.fatal
        assert await harness.texts("hi", name="good") == ["hi"]
    [notice] = harness.notices
    assert "teardown command for the run exited with code 1\n    busy" in notice.message


async def test_cancelling_twice_still_tears_down_and_stops_what_setup_left(harness, folder):
    teardown = "kill -0 $PID && echo began > began && sleep 0.2 && echo $PID > log"

    async def run():
        async with harness.python(PLAIN, setup="sleep 600 & echo PID=$!", teardown=teardown):
            folder.write("open", "yes")
            await asyncio.Event().wait()

    task = asyncio.create_task(run())
    await written(folder.root / "open")
    task.cancel()
    await written(folder.root / "began")
    assert await cancelled(task)
    pid = folder.read("log")
    await until(lambda: not is_running(pid))
