import asyncio
import json

import pytest

from orchestrator.bots.protocol import BotError
from orchestrator.core.errors import BadInput
from orchestrator.core.secrets import hidden
from orchestrator.core.transcript import Action, ToolCall
from tests.bots.harness import KEY, cancelled, is_running, until, written


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("def reply(message): return message.upper()", "reply"),
        ("async def reply(m, s): return m.upper() if s.id else ''", "reply"),
        ("def reply(m, style='upper', *, session): return getattr(m, style)()", "reply"),
        ("def reply(history, query): return query.upper() + ''.join(history)", "reply"),
        ("def reply(m): yield from m.upper()", "reply"),
        ("async def reply(m):\n for c in m: yield c.upper()", "reply"),
        ("import asyncio\ndef reply(m): return asyncio.run(asyncio.sleep(0, m.upper()))", "reply"),
        ("class Bot:\n def say(self, m): return m.upper()", "Bot.say"),
        ("class Bot:\n @staticmethod\n def say(m): return m.upper()", "Bot.say"),
        ("class Bot:\n def say(self, m, session): return m.upper()\nit = Bot()", "it.say"),
    ],
)
async def test_the_shapes_of_a_bot(harness, source, target):
    async with harness.python(source, python=f"bot:{target}"):
        assert await harness.texts("sí") == ["SÍ"]


async def test_a_users_module_may_be_called_adapters(harness, folder):
    folder.write("adapters.py", "WORD = 'mine'")
    async with harness.python("import adapters\ndef reply(m): return adapters.WORD"):
        assert await harness.texts("hi") == ["mine"]


async def test_state_and_instances_last_for_one_conversation_and_the_loop_for_all(harness):
    source = """
        import asyncio
        loops = set()
        class Bot:
            count = 0
            async def say(self, message, session):
                loops.add(asyncio.get_running_loop())
                self.count += 1
                session.state.setdefault("seen", set()).add(object())
                return f"{self.count} {len(session.state['seen'])} {len(session.history)} {len(loops)}"
    """  # noqa: E501
    async with harness.python(source, python="bot:Bot.say"):
        for _ in range(2):
            assert await harness.texts("a", "b") == ["1 1 0 1", "2 2 2 1"]


@pytest.mark.parametrize("hint", ["Chat", "'Chat'", "Optional[Chat]"])
async def test_a_state_of_the_bots_own_class_lasts_for_one_conversation(harness, hint):
    source = f"""
        from typing import Optional
        class Chat:
            def __init__(self): self.said = []
        def reply(state: {hint}, user_message: "NotImported", dialog_state: dict):
            state.said.append(user_message)
            return "".join(state.said) + str(dialog_state)
    """
    async with harness.python(source):
        for _ in range(2):
            assert await harness.texts("a", "b") == ["a{}", "ab{}"]


async def test_an_id_that_the_function_needs_is_the_conversations_own(harness):
    source = """
        seen = []
        def reply(thread_id, question, run_id=None):
            seen.append(thread_id)
            return f"{question} {seen.count(thread_id)} {type(thread_id).__name__} {run_id}"
    """
    async with harness.python(source):
        for _ in range(2):
            assert await harness.texts("a", "b") == ["a 1 str None", "b 2 str None"]


async def test_the_context_reaches_the_bot_and_a_reply_object_comes_back(harness):
    source = """
        import json
        from orchestrator import Reply
        def reply(message, s):
            seen = [s.context, s.intent, s.page, s.actions, s.action_result]
            return Reply(json.dumps(seen), action={"name": "pay"}, tool_calls=[{"name": "f"}])
    """
    session_fields = {
        "context": {"a": 1},
        "intent": "buy",
        "page": "/cart",
        "actions": [{"name": "pay"}],
    }
    async with harness.python(source):
        first, second = await harness.converse("a", "b", **session_fields)
    assert json.loads(first.text) == [*session_fields.values(), None]
    assert json.loads(second.text)[-1]["result"] == "it is done"
    assert (first.outcome, first.action) == ("action", Action("pay"))
    assert (first.tool_calls, first.widgets) == ((ToolCall("f"),), None)


async def test_a_misbehaving_bot_costs_only_its_own_conversation(harness):
    source = "import os, signal, sys\ndef reply(message):\n    return eval(message)"
    faults = {
        "1 / 0": r"raised ZeroDivisionError: division by zero \(bot.py:3\)",
        "input()": "raised EOFError",
        "sys.exit(3)": "raised SystemExit: 3",
        "os._exit(7)": "exited with code 7",
        "os.kill(os.getpid(), signal.SIGKILL)": "killed by signal 9",
        "None": "returned None",
        "'x' * 20_000_000": "more than 16 MiB",
    }
    async with harness.python(source):
        for code, message in faults.items():
            with pytest.raises(BotError, match=message) as caught:
                await harness.converse(code)
            assert not caught.value.fatal
            assert await harness.texts("'fine'") == ["fine"]
            assert harness.output == ""
        noisy = """print('x' * 10**6, '{"value": 1}') or os.write(1, b'raw\\xff') and 'said'"""
        assert await harness.texts(noisy) == ["said"]
        assert harness.output.endswith('{"value": 1}\nraw\ufffd') and len(harness.output) <= 8000


async def test_a_traceback_starts_in_the_bots_code(harness):
    async with harness.python("async def reply(message): raise ValueError(message)"):
        with pytest.raises(BotError):
            await harness.converse("boom")
    assert harness.output.count("File ") == 1 and harness.output.endswith("ValueError: boom")


async def test_exit_handlers_run_at_the_end_though_a_thread_never_ends(harness, folder):
    source = """
        import atexit, pathlib, threading
        threading.Thread(target=threading.Event().wait).start()
        atexit.register(pathlib.Path("flushed").touch)
        def reply(message): return message
    """
    async with harness.python(source):
        await harness.converse("hi")
    assert (folder.root / "flushed").exists()


async def test_a_hung_bot_is_killed_with_its_children(harness, folder):
    source = """
        import os, pathlib, subprocess
        def reply(message):
            if message == "hang":
                child = subprocess.Popen(["sleep", "600"])
                pathlib.Path("pids").write_text(f"{os.getpid()} {child.pid}")
                child.wait()
            return "fine"
    """
    async with harness.python(source):
        hung = asyncio.create_task(harness.converse("hang"))
        pids = (await written(folder.root / "pids")).split()
        assert await cancelled(hung)
        await until(lambda: not any(map(is_running, pids)))
        assert await harness.texts("hi") == ["fine"]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("x = 1\nimport nowhere", "bot:reply", ["bot.py:2", "provides nowhere", "bin/python"]),
        ("def reply(:", "bot:reply", ["bot.py:1", "SyntaxError"]),
        ("", "bot:reply", ["no attribute 'reply'"]),
        ("reply = 1", "bot:reply", ["not a function"]),
        ("", "bot.py:reply", ["not its file: bot:reply"]),
        ("", "app.bot:reply", ["no app/bot.py", "bot.cwd"]),
        ("import os\nprint('last words')\nos._exit(4)", "bot:reply", ["code 4", "last words"]),
        ("class B:\n def __init__(s, db): ...\n def f(s, m): ...", "bot:B.f", ["'db'"]),
        (
            "import dotenv\ndotenv.load_dotenv(override=True)\nreply = str",
            "bot:reply",
            ["overwrote OPENAI_API_KEY", "override=True"],
        ),
    ],
)
async def test_a_bot_that_cannot_start_says_what_to_fix(harness, source, target, expected):
    with pytest.raises(BadInput) as caught:
        async with harness.python(source, python=target):
            pass
    assert [part for part in expected if part not in str(caught.value)] == []


async def test_overwriting_the_gateways_variables_in_a_turn_is_fatal(harness):
    source = "import os\ndef reply(m):\n os.environ['OPENAI_BASE_URL'] = m\n return 'hi'"
    async with harness.python(source):
        with pytest.raises(BotError, match="overwrote OPENAI_BASE_URL") as caught:
            await harness.converse(harness.provider.openai_url)
    assert caught.value.fatal


async def test_no_setting_puts_a_real_key_or_address_back(harness):
    source = """
        import dotenv, json, os
        dotenv.load_dotenv()
        def reply(message):
            print(open(".env").read())
            return json.dumps(dict(os.environ))
    """
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": harness.provider.openai_url, "MINE": "017"}
    async with harness.python(source, env=env, setup=f"echo COPY={KEY}"):
        [text] = await harness.texts("hi", env={"OPENAI_API_KEY": KEY})
    assert json.loads(text)["MINE"] == "017"
    assert KEY not in text + hidden(harness.output) and harness.provider.url not in text


async def test_a_slow_bot_reaches_full_parallelism_and_no_more(harness):
    source = """
        import os, pathlib, time
        def reply(message):
            pathlib.Path(f"{os.getpid()}.here").touch()
            while len(list(pathlib.Path().glob("*.here"))) < 6:
                time.sleep(0.01)
            return str(os.getpid())
    """
    async with asyncio.timeout(60), harness.python(source, parallel=6):
        said = await asyncio.gather(*(harness.texts("hi") for _ in range(20)))
    pids = {pid for [pid] in said}
    assert len(pids) == 6
    assert not any(map(is_running, pids))


async def test_calls_from_the_sdk_in_a_thread_pool_go_to_the_right_conversation(harness, provider):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import openai
        client, threads = openai.OpenAI(), ThreadPoolExecutor(3)
        def ask(text):
            messages = [{"role": "user", "content": text}]
            answer = client.chat.completions.create(model="gpt-4.1", messages=messages)
            return answer.choices[0].message.content
        def reply(message):
            return " ".join(threads.map(ask, [message] * int(message)))
    """
    async with harness.python(source, parallel=3):
        await asyncio.gather(*(harness.converse(str(n), "1", name=str(n)) for n in range(1, 9)))
    for call_log in harness.call_logs:
        assert [call.turn for call in call_log.calls] == [1] * int(call_log.scenario) + [2]
    assert harness.spent == provider.bill > 0
