"""A forked worker must be as good as a cold one. The SDK here is a small one of the test's own."""

import asyncio
import os
import sys

import pytest

from orchestrator.workers.factory import WorkerFactory
from orchestrator.workers.python_env import PythonEnv
from orchestrator.workers.worker import FunctionError
from tests.bots.harness import is_running, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")

SDK = "import os, platform\nIMPORTED_IN = os.getpid()\nMODE = os.environ.get('SDK_MODE')\n"
BOT = """
import os, random, signal, subprocess
import openai
TOKEN = os.environ["TOKEN"]
def run(code): return eval(code)
"""
IS_FORKED = "openai.IMPORTED_IN != os.getpid()"


@pytest.fixture
async def start(folder):
    folder.write("site-packages/openai.py", SDK)
    folder.write("bot.py", BOT)
    base = {**os.environ, "PYTHONPATH": str(folder.root / "site-packages"), "TOKEN": "first"}
    workers = []

    async def start(**env):
        workers.append(worker := await factory.start({**base, **env}))
        return lambda code: worker.do("call", 30, target="bot:run", args=[code], kwargs={})

    async with WorkerFactory(
        PythonEnv(folder.root, folder.root, sys.executable), ["bot:run"], ()
    ) as factory:
        yield start
        for worker in workers:
            await worker.close()


async def test_later_workers_are_forked_each_with_its_own_variables_and_chances(start):
    runs = [await start(TOKEN=token, **{f"ONLY_{token}": "1"}) for token in "abc"]
    assert [await run(IS_FORKED) for run in runs] == [False, True, True]
    assert [await run("TOKEN") for run in runs] == ["a", "b", "c"]
    assert await runs[2]("[name for name in os.environ if 'ONLY_' in name]") == ["ONLY_c"]
    assert len({await run("random.random()") for run in runs}) == 3


async def test_it_starts_no_program_to_name_the_platform_for_its_sdk(start):
    answers = []
    for run in (await start(), await start()):
        await run("setattr(subprocess, 'started', [])")
        await run(
            "__import__('sys').addaudithook("
            "lambda event, _: event == 'subprocess.Popen' and subprocess.started.append(1))"
        )
        answers.append(await run("openai.platform.platform(), len(subprocess.started)"))
    (cold_name, _), (forked_name, started) = answers
    assert (forked_name, started) == (cold_name, 0)


@pytest.mark.parametrize(
    ("code", "ending"),
    [("os._exit(7)", "exited with code 7"), ("os.kill(os.getpid(), signal.SIGTERM)", "signal 15")],
)
async def test_its_end_is_reported_and_takes_its_children(start, code, ending):
    await start()
    run = await start()
    child = await run("subprocess.Popen(['sleep', '600']).pid")
    assert await run(IS_FORKED)
    with pytest.raises(FunctionError, match=ending):
        await run(code)
    await until(lambda: not is_running(child))


async def test_one_that_is_stopped_dies_with_its_children(start):
    await start()
    run = await start()
    pids = await run("os.getpid(), os.getppid(), subprocess.Popen(['sleep', '600']).pid")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run("__import__('re').match('(a+)+$', 'a' * 99 + 'b')"), 0.1)
    await until(lambda: not any(map(is_running, pids)))


async def test_a_variable_that_the_sdk_reads_on_import_makes_a_cold_start(start):
    await start()
    assert await (await start())(IS_FORKED)
    assert await (await start(SDK_MODE="mine"))(f"[openai.MODE, {IS_FORKED}]") == ["mine", False]


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("bot.py", "import os; os.environ['SDK_MODE'] = 'set'" + BOT),
        ("openai.py", SDK),  # the project's own, which hides the installed one
        (
            "site-packages/openai.py",
            SDK + "import _thread, time; _thread.start_new_thread(time.sleep, (9,))",
        ),
    ],
)
async def test_in_doubt_every_worker_starts_cold(start, folder, file, source):
    folder.write(file, source)
    runs = [await start() for _ in range(3)]
    assert [await run(IS_FORKED) for run in runs] == [False] * 3
