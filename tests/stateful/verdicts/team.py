"""A team that edits its bot at random, and runs the command line after each change."""

import os
import shutil
import signal
import time
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from random import Random
from unittest import mock

import time_machine

from tests.stateful.command import Command
from tests.stateful.verdicts import promises, shop
from tests.stateful.verdicts.edits import BAD, GOOD, Editor
from tests.stateful.verdicts.promises import MAX_AGE_DAYS, RED, Memory, Run
from tests.support.paid import MODEL
from tests.support.project import Folder
from tests.support.provider import Answer
from tests.support.waiting import until

CAP = Decimal(5)
# The weight of each choice. A step is one or two changes, and then a command.
CHANGES = {
    "good_edit": 5,
    "bad_edit": 4,
    "several_edits": 2,
    "commit_readme": 2,
    "revert": 2,
    "rebase": 2,
    "switch_branch": 3,
    "lose_recordings": 1,
    "wait_days": 1,
    "wait_weeks": 1,
}
COMMANDS = {"affected": 8, "cover": 2, "flow": 1}
TROUBLES = {
    None: 12,
    "outage": 2,
    "kill": 2,
    "low_cap": 2,
    "unconfirmed": 1,
    "fork": 1,
    "edit_under_way": 1,
}


class Team:
    """Odd seeds have a `repeatable` bot. The seed fixes every step."""

    def __init__(self, seed, root, provider):
        self.seed, self.root, self.random = seed, root, Random(seed)
        self.project = project = Folder(root / "project")
        self.editor, self.model, self.memory = Editor(project, self.random), shop.Model(), Memory()
        self.branch, self.day = "main", 0
        self.log, self.seen = [], Counter()
        self._run = self._victim = self._calm_calls = None
        provider.answer, provider.on_charge = self._answer, self._note_call

        # A call costs about $0.003, or $0.008 under the rule that asks for length.
        self.parallel = self.random.choice([1, 2])
        self.limits = {
            "change": Decimal(self.random.choice(["0.011", "0.02"])),
            "confirm_above": Decimal("0.015"),
        }
        shop.write_shop(project)
        config = {
            "bot": {"python": "bot:reply", "model": MODEL, "repeatable": bool(seed % 2)},
            "providers": {"openai": {"base_url": provider.openai_url}},
            "gateway": {"retries": 0},
            "parallel": self.parallel,
            "ignore_paths": ["README.md"],
        }
        project.write("orchestrator.yaml", config)
        usd = {name: float(limit) for name, limit in {"run": CAP, **self.limits}.items()}
        budget = {"turns": {"total": 100}, "usd": usd, "full_runs_per_week": 1000}
        project.write("budget.yaml", budget)
        project.commit("start")
        self.commit_readme()  # so that `rebase` never rewrites the one commit that branches share

    def play(self, steps):
        try:
            assert self.run(["--all"]).code == 0
            if self.random.random() < 0.7:
                self.switch_branch()
            for _ in range(steps):
                self.step()
        except Exception as error:
            error.add_note("\n".join([f"STATEFUL_SEED={self.seed}, in {self.root}", *self.log]))
            raise

    def step(self):
        self.seen["steps"] += 1
        for _ in range(self.random.choice([1, 1, 2])):
            # Without repairs a red would soon be there for good, and exit 0 never be tried.
            is_time_to_repair = self._broken_topics() and self.random.random() < 0.35
            change = "repair" if is_time_to_repair else self._pick(CHANGES)
            self._note(change)
            getattr(self, change)()
        command = self._pick(COMMANDS)
        self.seen[f"command: {command}"] += 1
        args = {
            "affected": ["--affected"],
            "cover": ["--affected", "--cover"],
            "flow": ["--flow", self.random.choice(self._broken_topics() or list(shop.FACTS))],
        }[command]
        trouble = self._pick(TROUBLES)
        run = self.run(args, None if (command, trouble) == ("cover", "fork") else trouble)
        has_readme_commit = self.random.random() < 0.5
        if run.is_finished:
            if has_readme_commit:
                self._note("commit_readme")
                self.commit_readme()
            self.seen["command: a repeat"] += 1
            promises.check_repeat(run, self.run(args))

    # Changes

    def good_edit(self):
        self._edit([self.random.choice(GOOD)])

    def bad_edit(self):
        self._edit([self.random.choice(BAD)])

    def several_edits(self):
        edits = self.random.choices(GOOD, k=3) + self.random.sample(BAD, self.random.randint(0, 1))
        self._edit(self.random.sample(edits, len(edits)))

    def repair(self):
        self.editor.repair(self._broken_topics())
        self._maybe_commit()

    def commit_readme(self):
        self.project.write("README.md", self.project.read("README.md") + "More.\n")
        self._git("commit", "--message", "readme", "README.md")

    def revert(self):
        """Drops the uncommitted edits, or else those of the last commit that made any."""
        if self._git("status", "--porcelain"):
            self._git("restore", ".")
            return
        commits = self._git("log", "-2", "--format=%H", "--", *shop.INPUTS).split()
        self._git("restore", "--source", commits[-1], *shop.INPUTS)
        self._maybe_commit()

    def rebase(self):
        """Rebases onto a main that has moved, or on main rewrites the last commit."""
        self._commit()
        if self.branch == "main":
            self._git("commit", "--amend", "--allow-empty", "--message", f"step {len(self.log)}")
            return
        self._git("switch", "main")
        self.commit_readme()
        self._git("rebase", "--strategy-option=theirs", "main", self.branch)

    def switch_branch(self):
        self._commit()
        name = self.random.choice([b for b in ("main", "one", "two") if b != self.branch])
        if name not in self.memory.reds:
            self._git("branch", name)
            self.memory.reds[name] = set()
        self._git("switch", name)
        self.branch = name
        self.log.append(f"  now on {name}")

    def lose_recordings(self):
        shutil.rmtree(self.project.root / ".orchestrator" / "recordings", ignore_errors=True)

    def wait_days(self):
        self.day += self.random.choice([2, 4])

    def wait_weeks(self):
        """Everything expires, and meanwhile the model may move behind its name."""
        self.day += self.random.choice([MAX_AGE_DAYS + 1, 30])
        rules = self.project.read("prompt.md").splitlines()
        self.model.misread = self.random.choice([None, self.random.choice(rules)])
        self.log.append(f"  the model misreads {self.model.misread}")

    def _edit(self, names):
        for name in names:
            self._note(name, "edit")
            getattr(self.editor, name)()
        self._maybe_commit()

    def _maybe_commit(self):
        for line in self._git("diff", "--unified=0").splitlines():
            if line.startswith(("+", "-")) and not line.startswith(("+++", "--- a/")):
                self.log.append(f"    {line}")
        if self.random.random() < 0.5:
            self._commit()

    def _commit(self):
        if self._git("status", "--porcelain"):
            self._note("commit", "edit")
            self._git("commit", "--all", "--message", "edit")

    def _git(self, *args):
        date = f"{int(time.time()) + self.day * 86_400} +0000"
        with mock.patch.dict(os.environ, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date):
            return self.project.git(*args)

    def _broken_topics(self):
        truth = shop.full_run(self.project, self.model)
        return sorted({shop.topic_of(gate) for gate in truth if truth[gate] in RED})

    # Commands

    def run(self, selection, trouble=None):
        """Runs one command, and checks every promise about it."""
        low_cap, self._calm_calls = self.random.choice(["0.004", "0.015"]), self.random.randrange(3)
        options = {
            "low_cap": ["--yes", "--max-usd", low_cap],
            "unconfirmed": [],
            "fork": ["--recorded-only"],
        }
        args = ["run", *selection, *options.get(trouble, ["--yes"]), "--json"]
        bot = tuple(map(self.project.read, shop.INPUTS))
        truth = shop.full_run(self.project, self.model)
        cap = Decimal(low_cap) if trouble == "low_cap" else CAP
        self._run = run = Run(args, trouble, self.branch, bot, self.day, truth, cap)
        self.log.append(f"$ {' '.join(args)}  # {self.branch}, day {self.day}, {trouble}")
        with time_machine.travel(timedelta(days=self.day)):
            self._execute(run)
        if run.is_mixed:
            self.memory.ever_red |= set(shop.GATES)
            self.project.write("prompt.md", bot[0])
        self._describe(run)
        self._check(run)
        return run

    def _execute(self, run):
        if run.trouble == "kill":
            self._victim = None
            self._victim = victim = Command(
                "victim", run.args, self.project.root, self.root, days_ahead=self.day
            )
            victim.process.join()
            done = victim.finished()
        else:
            done = self.project.cli(*run.args)
        run.code = done.code
        assert run.code in (0, 1, 3, 4, -signal.SIGKILL), done.text
        if run.code == -signal.SIGKILL:
            done = self.project.cli("report", "--json")
            assert done.code in (1, 4), "a killed run's report passed"
        run.report = done.json if done.out else {}

    def _check(self, run):
        self.memory.learn(run)
        promises.check_results(run)
        promises.check_limits(run, self.memory, self.limits, self.parallel)
        if "--affected" in run.args:
            promises.check_verdict(run, self.memory)
        if "--cover" in run.args:
            promises.check_cover(run)

    # The provider's side

    def _answer(self, request):
        run = self._run
        if len(run.calls) >= self._calm_calls:
            if run.trouble == "outage":
                run.was_hit = True
                return Answer(status=500, headers={"retry-after": "0"})
            if run.trouble == "kill":
                run.was_hit = True
                until(lambda: self._victim)
                self._victim.send(signal.SIGKILL)
                return Answer(status=500)
            if run.trouble == "edit_under_way" and not run.was_hit:
                run.was_hit = True
                self.project.write("prompt.md", "You serve nobody.\n")
        return self.model.answer(request.body["messages"])

    def _note_call(self, request, answer, usd):
        self._run.calls.append((shop.gate_of(request.body["messages"]), usd))

    # The record of steps

    def _pick(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def _note(self, name, kind="change"):
        self.seen[f"{kind}: {name}"] += 1
        self.log.append(name if kind == "change" else f"  {name}")

    def _describe(self, run):
        self.seen[f"exit: {'killed' if run.code < 0 else run.code}"] += 1
        if not run.was_left_alone:
            self.seen[f"trouble: {run.trouble}"] += 1
        if "--affected" in run.args and run.code == 0 and run.truly(*RED):
            self.seen["exit: 0, and the sample missed an obscure fault"] += 1
        details = {
            "paid for": {gate for gate, _ in run.calls},
            "seen red": {gate for gate, status in run.statuses.items() if status in RED},
            "truly red": run.truly(*RED),
        }
        self.log.append(f"  exit {run.code}, ${run.bill}")
        if "--affected" in run.args and "--cover" not in run.args:
            for row in run.rows:
                need = "required" if row["required"] else "optional"
                self.log.append(f"    {need} {row['id']}: {row['reason']}")
        for label, gates in details.items():
            if gates:
                names = sorted(gate.partition("/")[2] for gate in gates)
                self.log.append(f"    {label}: {' '.join(names)}")
