"""A key reaches no stream and no stored file, wherever users' code or settings repeat it."""

import pytest

from tests.support.paid import scenario

KEY = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnopqrstuvwxyz"
SECRETS = f"OPENAI_API_KEY={KEY}\nSHOP_TOKEN=tok-5e6f7a8b9c0d\nDB=postgres://ana:hunter22@db/shop\n"
READ = "import sys\nSETTINGS = open('.env').read().split()\n"
RAISES = f"{READ}raise RuntimeError(SETTINGS)"
PRINTS = f"{READ}def reply(m):\n  print(SETTINGS)\n  raise KeyError(SETTINGS)"
CASE = {"name": "case", "call": "bot:reply", "input": [1], "expect": {"returns": "fine"}}
WAYS = {
    "import": (RAISES, {}, scenario("one")),
    "probe": (RAISES, {"bot": {"repeatable": True}}, scenario("one")),
    "exit": (f"{READ}sys.exit(str(SETTINGS))", {}, scenario("one")),
    "turn": (
        PRINTS,
        {},
        scenario("a"),
    ),
    "case import": (RAISES, {}, CASE),
    "case result": (f"{READ}def reply(m):\n  return SETTINGS[0]", {}, CASE),
    "stand-in": (RAISES, {"providers": {"openai": {"stand_in": "bot:reply"}}}, scenario("one")),
    "setting": ("", {"parallel": "${OPENAI_API_KEY}"}, scenario("one")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_secret_is_redacted_on_every_way_out(paid, way):
    code, settings, only = WAYS[way]
    paid.write(".env", SECRETS)
    paid.write("bot.py", code)
    paid.configure(**settings)
    paid.flow("a", only)
    done = paid.cli("run", "--flow", "a", "--json", *(["--probe"] if way == "probe" else []))
    stored = (p.read_text() for p in paid.root.glob(".orchestrator/runs/*/*"))
    shown = "".join("".join((done.out, done.err, *stored)).split())
    assert "[redacted]" in done.out
    assert not [part for part in ("0123456789", "5e6f7a8b", "hunter22") if part in shown]
