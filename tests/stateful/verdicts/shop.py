"""A bot, a model that obeys the rules in its prompt, and so an oracle for a full run."""

import json
import re

from tests.support.provider import Answer

# What a gate on each topic expects to hear. Each topic has one rule, and three gates.
RULED = {
    "roaming": "Europe",
    "refunds": "fortnight",
    "warranty": "decade",
    "delivery": "Tuesday",
    "invoices": "quarterly",
    "parking": "basement",
}
LOOKED_UP = {"lamps": "plenty", "kettles": "dozens"}
FACTS = RULED | LOOKED_UP
QUESTIONS = ("Tell me of {}", "Any news on {}?", "I wonder how {} work")
GATES = {
    f"{topic}/{topic}{n}": question.format(topic)
    for topic in FACTS
    for n, question in enumerate(QUESTIONS)
}
# Rules that break one gate and share no word with it, so that a sample may fairly miss them.
OBSCURE = {"- Stay terse.": "refunds/refunds2", "- Avoid jargon.": "kettles/kettles2"}
WORDY = "- Explain at great length."
INPUTS = ("prompt.md", "stock.txt", "bot.py")

BOT = """\
import json, os, pathlib, urllib.request

HERE = pathlib.Path(__file__).parent
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]

def ask(messages):
    body = {"model": "gpt-4.1", "messages": messages, "tools": TOOLS, "max_tokens": 1000}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
         "content-type": "application/json"},
    )
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def lookup(item):
    rows = (HERE / "stock.txt").read_text().splitlines()
    return " ".join(row for row in rows if row.startswith(item))

def reply(message):
    prompt = (HERE / "prompt.md").read_text()
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
    said = ask(messages)
    for call in said.get("tool_calls") or []:
        found = lookup(**json.loads(call["function"]["arguments"]))
        result = {"role": "tool", "tool_call_id": call["id"], "content": found}
        said = ask([*messages, said, result])
    text = said["content"]
    return text
"""


def rule(topic, manner="politely", fact=None):
    action = "say " + FACTS[topic] if topic in RULED else "use lookup"
    return f"- When asked about {topic}, {'say ' + fact if fact else action} {manner}."


def row(topic, shelf=1, fact=None):
    return f"{topic}: {fact or FACTS[topic]}, shelf {shelf}"


def topic_of(gate):
    return gate.partition("/")[0]


def gate_of(messages):
    return next(gate for gate, question in GATES.items() if question == messages[1]["content"])


def write_shop(project):
    project.write("bot.py", BOT)
    project.write("prompt.md", "\n".join(["You serve customers.", *map(rule, FACTS), ""]))
    project.write("stock.txt", "\n".join([*map(row, LOOKED_UP), ""]))
    project.write("README.md", "A shop.\n")
    project.write(".gitignore", "__pycache__/\n")
    for topic, fact in FACTS.items():
        scenarios = [
            {"name": gate.partition("/")[2], "messages": [question], "expect": {"contains": fact}}
            for gate, question in GATES.items()
            if topic_of(gate) == topic
        ]
        project.write(f"scenarios/{topic}.yaml", scenarios)


class Model:
    """Answers by the last rule on the question's topic."""

    def __init__(self):
        self.misread = None  # a rule that it no longer follows for the last gate of its topic

    def answer(self, messages):
        gate, rules = gate_of(messages), messages[0]["content"].splitlines()
        topic = topic_of(gate)
        output = 900 if WORDY in rules else 300
        own = [line for line in rules if topic in line]
        is_confused = any(OBSCURE.get(line) == gate for line in rules)
        if not own or is_confused or (own[-1] == self.misread and gate.endswith("2")):
            return Answer("No idea.", output=output)
        if f"- Never discuss {topic}." in own:
            return Answer("No comment.", output=output)
        if messages[-1]["role"] == "tool":
            return Answer(messages[-1]["content"], output=output)
        if fact := re.search(r"say (\w+)", own[-1]):
            return Answer(f"{topic}: {fact[1]}", output=output)
        return Answer(tools=(("lookup", {"item": topic}),), output=output // 10)


def full_run(project, model):
    """Returns each gate's true status, by calling the bot's code and the model directly."""

    def ask(messages):
        answer = model.answer(messages)
        calls = [{"id": "1", "function": {"arguments": json.dumps(a)}} for _, a in answer.tools]
        return {"role": "assistant", "content": answer.text, "tool_calls": calls}

    bot = {"__file__": str(project.root / "bot.py")}
    exec(project.read("bot.py"), bot)
    bot["ask"] = ask
    statuses = {}
    for gate, question in GATES.items():
        try:
            is_right = FACTS[topic_of(gate)] in bot["reply"](question)
        except RuntimeError:
            statuses[gate] = "errored"
        else:
            statuses[gate] = "passed" if is_right else "failed"
    return statuses
