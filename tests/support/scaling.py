"""A paid project whose bot notes where each message reached it."""

import json

import psutil

from tests.support.paid import BOT, numbered, scenario

KEY = "sk-real-0123456789abcdef"

NOTING = """
paying = reply

def reply(message, session):
    note = {"message": message, "pid": os.getpid(), "parent": os.getppid(), "env": dict(os.environ)}
    with open("heard.log", "a") as log:
        log.write(json.dumps(note) + "\\n")
    return paying(message, session)

if __name__ == "__main__":
    import sys, types
    for line in sys.stdin:
        asked = json.loads(line)
        answer = reply(asked["message"], types.SimpleNamespace(**asked["session"]))
        print(json.dumps({"id": asked["id"], **answer}), flush=True)
"""


def equip(paid):
    paid.write("bot.py", BOT + NOTING)
    paid.write(".env", f"OPENAI_API_KEY={KEY}\n")
    paid.provider.key = KEY
    paid.flow(
        "shop",
        *numbered(6, turns=2),
        scenario("watched", expect={"contains": "never said"}, tier="observation"),
        scenario("broken", "crash", tier="observation"),
    )
    return paid


def heard(paid):
    log = paid.root / "heard.log"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line) for line in lines]


def own_worker(pid):
    """A Dask worker that this test's own run has started."""
    worker = psutil.Process(pid)
    assert psutil.Process() in worker.parents()
    assert "distributed.cli.dask_worker" in worker.cmdline()
    return worker


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
