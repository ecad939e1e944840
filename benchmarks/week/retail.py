"""A real agent's policy and conversations, replayed by the loopback provider.

The data is a JSON Lines file of a policy, conversations and the tasks that each rule reaches; see
../week.md. A regression is planted: while its text is in a request, the model leaves out the
last tool call of the tasks that it breaks. The commits were settled before they were measured.
"""

import json
import random
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.week.project import Commit, Edit, Project
from benchmarks.week.shop import CLOCK_MASK
from tests.support.caching import AutomaticCache, ClaudeCache
from tests.support.provider import Answer, Request

OPENAI, CLAUDE = "openai:gpt-5.4-mini", "anthropic:claude-sonnet-4-6"
_OPENINGS = ("", "Certainly. ", "Of course. ", "Thank you. ")
_FLOWS = ("cancel", "exchange", "return", "modify", "transfer")


@dataclass(slots=True)
class Task:
    """One recorded conversation, as the turns that the model answered."""

    number: int
    flow: str
    said: list[str] = field(default_factory=list)
    steps: list[list[dict[str, Any]]] = field(default_factory=list)  # the model's, by turn
    results: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Task":
        verbs = (name.partition("_")[0] for name in row["expected"])
        task = cls(row["task"], next((verb for verb in verbs if verb in _FLOWS), "questions"))
        asked, steps, results = None, [], []
        for message in row["messages"][1:]:
            if message["role"] == "user":
                asked, steps, results = None if "calls" in message else message["content"], [], []
            elif asked and message["role"] == "tool":
                results.append(message["content"])
            elif asked:
                steps.append(message)
                if "calls" not in message:
                    task.said.append(asked)
                    task.steps.append(steps)
                    task.results += results
        return task

    @property
    def id(self) -> str:
        return f"{self.flow}/task {self.number}"

    @property
    def calls(self) -> list[dict[str, Any]]:
        return [call for turn in self.steps for step in turn for call in step.get("calls", ())]

    @property
    def last_tool_step(self) -> tuple[int, int] | None:
        turns = [n for n, turn in enumerate(self.steps) if len(turn) > 1]
        return (turns[-1], len(self.steps[turns[-1]]) - 2) if turns else None

    def scenario(self) -> dict[str, Any]:
        """Each turn must call the recorded tools, and give the first amount that it gave."""
        turns = []
        for said, steps in zip(self.said, self.steps, strict=True):
            tools = [call["name"] for step in steps for call in step.get("calls", ())]
            amounts = re.findall(r"\$\d+\.\d\d", steps[-1]["content"])[:1]
            checks = {"tools": tools, "contains": amounts}
            expect = {key: value for key, value in checks.items() if value}
            turns.append({"say": said, "expect": expect or {"outcome": "answer"}})
        return {"name": f"task {self.number}", "context": {"chat": self.number}, "messages": turns}


class Retail:
    """Writes the bot into a project, and answers it from the recorded conversations."""

    name = "Recorded retail conversations"

    def __init__(self, project: Project, data: Path, model: str = OPENAI, **more: Any) -> None:
        rows = read_rows(data)
        runs = (row for row in rows if row["kind"] == "conversation" and row["run"] == 0)
        self.tasks = {row["task"]: Task.of(row) for row in runs}
        self._rules = [row for row in rows if row["kind"] == "edit"]
        self._policy = next(row["text"] for row in rows if row["kind"] == "policy")
        self._faults: dict[str, set[int]] = {}  # the tasks that each planted text breaks
        self._chance = random.Random(1)
        self.cache = ClaudeCache() if model == CLAUDE else AutomaticCache()
        self.week = self._week()

        tasks = self.tasks.values()
        shutil.copytree(Path(__file__).with_name("retail_bot"), project.root, dirs_exist_ok=True)
        tools = json.dumps(_tools_of(tasks), indent=4)
        project.write("prompt.py", f'PROMPT = """\n{self._policy}"""\n\nTOOLS = {tools}\n')
        project.write("results.json", json.dumps({task.number: task.results for task in tasks}))
        for flow in {task.flow for task in tasks}:
            entries = [task.scenario() for task in tasks if task.flow == flow]
            project.write(f"scenarios/{flow}.yaml", entries)
        provider, _, name = model.partition(":")
        url = project.provider.openai_url if model == OPENAI else project.provider.url
        bot = {"python": "bot:reply", "model": model, "repeatable": True}
        settings = {
            "bot": {**bot, "env": {"RETAIL_MODEL": name}},
            "providers": {provider: {"base_url": url}},
            "recordings": {"mask": [CLOCK_MASK]},
        }
        project.write("orchestrator.yaml", {**settings, "parallel": 1, **more})

    def answer(self, request: Request) -> Answer:
        sent, messages = json.dumps(request.body), request.body["messages"]
        task = self.tasks[int(re.findall(r"\\nChat: (\d+)", sent)[0])]
        asked = [n for n, m in enumerate(messages) if m["role"] == "user" and not _is_result(m)]
        turn = len(asked) - 1
        at = sum(message["role"] == "assistant" for message in messages[asked[-1] :])
        step = task.steps[turn][at]
        is_broken = any(
            task.number in tasks and text in sent for text, tasks in self._faults.items()
        )
        if is_broken and (turn, at) == task.last_tool_step:
            step = {"content": "I am sorry, I cannot do that.", "usage": [0, 0, 9]}
        return Answer(
            self._chance.choice(_OPENINGS) + step.get("content", ""),
            tuple((call["name"], call["args"]) for call in step.get("calls", ())),
            output=step["usage"][2],
            **self.cache.usage(request.body),
        )

    def line_of(self, rule: dict[str, Any]) -> int:
        """The index of a rule's line in the policy."""
        return self._policy.count("\n", 0, self._start_of(rule))

    def _start_of(self, rule: dict[str, Any]) -> int:
        heading = rule["heading"].split(" > ")[-1]
        return self._policy.index(rule["line"], self._policy.index(f"# {heading}"))

    def _plant(self, text: str, reached: Iterable[int], one_in: int = 2) -> tuple[str, ...]:
        """Makes `text` break a seeded share of the tasks that it reaches. Returns their gates."""
        able = sorted(n for n in reached if self.tasks[n].last_tool_step)
        self._faults[text] = set(random.Random(text).sample(able, -(-len(able) // one_in)))
        return tuple(self.tasks[n].id for n in sorted(self._faults[text]))

    def _calling(self, *prefixes: str) -> list[int]:
        def fits(task: Task) -> bool:
            return any(call["name"].startswith(prefixes) for call in task.calls)

        return [number for number, task in self.tasks.items() if fits(task)]

    def _breaking(self, rule: int, old: str, new: str) -> tuple[Edit, tuple[str, ...]]:
        line, start = self._rules[rule]["line"], self._start_of(self._rules[rule])
        text = self._policy[start : start + len(line) + 10]  # two sections share one sentence
        edit = Edit("prompt.py", text, text.replace(old, new))
        return edit, self._plant(new, self._rules[rule]["affected_rule"])

    def _week(self) -> tuple[Commit, ...]:
        reason, by_reason = self._breaking(1, "are not acceptable", "need a manager")
        refund, by_refund = self._breaking(14, "or an existing gift card", "or to a voucher")
        exchange, by_exchange = self._breaking(18, "enough balance", "twice the balance")
        items, by_items = self._breaking(10, "pay or receive refund of", "settle in advance")
        login = _reword("via name + zip code", "via a security question")
        consent = _reword("obtain explicit user confirmation (yes)", "wait for a signed form")
        address = _reword("Modify pending order address.", "Only for gift orders.")
        by_login = self._plant(login.new, self._calling("find_user_id_by_name_zip"))
        by_consent = self._plant(consent.new, self._calling(*_FLOWS[:4]), one_in=5)
        by_address = self._plant(address.new, self._calling("modify_pending_order_address"))
        by_stock = self._plant("in_stock", self._calling("get_product_details"))
        by_sku = self._plant("sku_no", self._calling("return"))
        with_amounts = (t.id for t in self.tasks.values() if "'contains'" in str(t.scenario()))
        return (
            _tidy("bot.py", "MAX_CALLS = 30", "MAX_CALLS = 30  # in one turn"),
            Commit("one topic", "Escalate other reasons", (reason,), by_reason),
            Commit("global", "Tighten the login", (login,), by_login),
            _tidy("tools.py", "recorded = ", "# In the order of the calls.\n    recorded = "),
            Commit(
                "global",
                "Give no opinions, and mend two rules",
                (
                    _reword("subjective recommendations", "personal advice"),
                    _reword("need a manager", "must be declined"),
                    _reword(login.new, "via their name and zip code"),
                ),
            ),
            _result("product_details", "Rename availability", ("available", "in_stock"), by_stock),
            _tidy("bot.py", "opened", "began"),
            _tidy("tools.py", '"in_stock"', '"is_available"', "tool result"),
            Commit(
                "code",
                "Strip symbols from replies",
                (Edit("bot.py", "text.strip()", 'text.strip().replace("$", "")'),),
                tuple(with_amounts),
            ),
            _tidy("bot.py", '.replace("$", "")', '.replace("`", "")'),
            _tidy("bot.py", "offered", "specs"),
            Commit(
                "several",
                "Reword returns, exchanges and changes",
                (
                    refund,
                    _reword("modify shirt to shoe", "a shirt cannot become a shoe"),
                    _reword("There is no need to place", "They need not place"),
                ),
                by_refund,
            ),
            Commit("one topic", "Describe the address tool", (address,), by_address),
            _tidy("tools.py", "FORMATTERS", "BY_TOOL"),
            Commit(
                "several",
                "Mend refunds and addresses",
                (
                    _reword("or to a voucher", "or to a gift card that they hold"),
                    _reword(address.new, "Change where a pending order is shipped."),
                    _reword("a single payment method", "one payment method"),
                ),
            ),
            _result("cancellation", "Name the shipping address", ("address1", "street")),
            Commit("global", "Ask for consent in writing", (consent,), by_consent),
            Commit("one topic", "Guard gift cards in exchanges", (exchange,), by_exchange),
            _tidy("bot.py", "used", "tools_run"),
            Commit(
                "global",
                "One customer at a time, and mend two rules",
                (
                    _reword("only help one user", "help just one user"),
                    _reword(consent.new, "get a clear yes"),
                    _reword("twice the balance", "a large enough balance"),
                ),
            ),
            _tidy("bot.py", "def post(url,", "def post(url: str,"),
            _tidy("bot.py", "blocks", "parts"),
            _tidy("tools.py", "position", "index"),
            Commit(
                "several",
                "Reword payments and cancelling",
                (
                    items,
                    _reword("otherwise in 5 to 7", "and otherwise in 5 to 7"),
                    _reword("the list of items to be returned", "which items go back"),
                ),
                by_items,
            ),
            Commit("global", "Deny politely", (_reword("should deny user", "politely deny user"),)),
            _tidy("bot.py", "took too long", "took me too long"),
            Commit(
                "one topic", "Mend payments", (_reword("settle in advance", "pay or get back"),)
            ),
            _result("order_details", "Use the warehouse's word", ("item_id", "sku_no"), by_sku),
            _tidy("bot.py", "    chat = ", "    # The website's number for it.\n    chat = "),
            _tidy("tools.py", '"sku_no"', '"item_number"', "tool result"),
            _tidy("bot.py", "MAX_CALLS", "MOST_CALLS"),
            _tidy("tools.py", "RESULTS", "RECORDED"),
        )


def read_rows(data: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in data.read_bytes().splitlines()]


def renaming(tool: str, words: tuple[str, str]) -> Edit:
    """The edit that replaces one word with another in a tool's result."""
    old = f"def {tool}(result):\n    return result"
    return Edit("tools.py", old, f'{old}.replace("{words[0]}", "{words[1]}")')


def _is_result(message: dict[str, Any]) -> bool:
    return isinstance(parts := message["content"], list) and parts[0]["type"] == "tool_result"


def _tools_of(tasks: Iterable[Task]) -> list[dict[str, Any]]:
    """The data has no schemas, so they are made from the calls."""
    arguments = {call["name"]: call["args"] for task in tasks for call in task.calls}
    return [
        {
            "name": name,
            "description": f"{name.replace('_', ' ').capitalize()}.",
            "parameters": {
                "type": "object",
                "properties": {
                    key: {"type": "array" if isinstance(value, list) else "string"}
                    for key, value in arguments[name].items()
                },
            },
        }
        for name in sorted(arguments)
    ]


def _reword(old: str, new: str) -> Edit:
    return Edit("prompt.py", old, new)


def _tidy(file: str, old: str, new: str, kind: str = "code") -> Commit:
    return Commit(kind, f"Tidy {file}", (Edit(file, old, new),))


def _result(
    tool: str, subject: str, words: tuple[str, str], breaks: tuple[str, ...] = ()
) -> Commit:
    return Commit("tool result", subject, (renaming(tool, words),), breaks)
