"""A small project whose bot pays a loopback provider, for tests of the whole engine."""

import orchestrator
from tests.support.project import Folder

MODEL = "openai:gpt-4.1"

# It asks with urllib, since a worker that imports the SDK takes a second to start.
BOT = """
import json, os, pathlib, time, urllib.request

def ask(messages):
    body = {"model": "gpt-4.1", "messages": messages, "max_tokens": 1000}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
         "content-type": "application/json"},
    )
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def reply(message, session):
    if message == "a person":
        return {"text": "Passing you on.", "outcome": "handoff", "reason": "asked"}
    if message == "crash":
        raise KeyError("boom")
    if message == "hang":
        time.sleep(600)
    if message == "propose":
        return {"text": "Add it?", "action": {"name": "add", "input": {"id": "7"}}}
    if message == "recall":
        return json.dumps([session.history, session.action_result])
    flow_prompt = pathlib.Path("prompts", session.context.get("flow", "none") + ".md")
    prompt = "".join(p.read_text() for p in (pathlib.Path("system.md"), flow_prompt) if p.exists())
    turn = {"role": "user", "content": message}
    try:
        text = ask([{"role": "system", "content": prompt}, *session.history, turn])
    except OSError:
        if not session.context.get("swallow"):
            raise
        return {"text": "Sorry.", "outcome": "fallback"}
    return {"text": text, "tool_calls": []}
"""


def scenario(name, *messages, **more):
    """By default it passes, as the provider echoes the last message."""
    messages = list(messages or [f"hello from {name}"])
    last = messages[-1] if isinstance(messages[-1], str) else messages[-1]["say"]
    return {"name": name, "messages": messages, "expect": {"contains": last}, **more}


def numbered(count, turns=1, **more):
    return [
        scenario(f"s{n}", *(f"s{n} turn {t}" for t in range(turns)), **more) for n in range(count)
    ]


class Paid(Folder):
    def __init__(self, root, provider):
        super().__init__(root)
        self.provider = provider
        self.write("bot.py", BOT)
        self.write("system.md", "You are a helpful shop assistant.\n")
        self.configure()
        self.budget()

    def configure(self, bot=None, **settings):
        defaults = {
            "bot": {"python": "bot:reply", "model": MODEL, **(bot or {})},
            "providers": {"openai": {"base_url": self.provider.openai_url}},
            "shared_paths": ["system.md"],
        }
        self.write("orchestrator.yaml", {**defaults, **settings})

    def budget(self, usd=None, **settings):
        limits = {"run": 5, "smoke": 1, "confirm_above": 5, **(usd or {})}
        self.write("budget.yaml", {"turns": {"total": 1000}, "usd": limits, **settings})

    def flow(self, name, *scenarios):
        self.write(f"scenarios/{name}.yaml", list(scenarios))

    def plan(self, **options):
        return orchestrator.plan(config=self.root / "orchestrator.yaml", **options)

    def run(self, **options):
        return orchestrator.run(config=self.root / "orchestrator.yaml", **options)

    def week_spent(self):
        return self.cli("budget", "status", "--json").json["week_spent_usd"]


def statuses(run):
    return {result.name: result.status for result in run.results}
