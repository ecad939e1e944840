"""A project in a git repository, whose model is a loopback provider that keeps its own bill."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orchestrator
from orchestrator.core.plan import Plan
from orchestrator.core.result import Run
from orchestrator.money.tokenizer import counter_for
from tests.support.project import Folder
from tests.support.provider import Answer, Provider

# Wide enough for a full run on every commit, which the example's own limits exist to refuse.
BUDGET = {"turns": {"total": 2000}, "usd": {"run": 50, "smoke": 50, "confirm_above": 50}}
AFFECTED: dict[str, Any] = {"affected": True, "base": "HEAD~1"}

Target = tuple[str, bool]  # what was measured, and whether that meets it


@dataclass(frozen=True, slots=True)
class Edit:
    file: str
    old: str  # empty to append
    new: str


@dataclass(frozen=True, slots=True)
class Commit:
    kind: str
    subject: str
    edits: tuple[Edit, ...]
    breaks: tuple[str, ...] = ()  # the gates that guard against this regression


class Project(Folder):
    def __init__(self, root: Path, provider: Provider) -> None:
        super().__init__(root)
        self.provider = provider
        self.config = root / "orchestrator.yaml"
        self.troubles: list[str] = []  # whatever would make a figure unsound

    def apply(self, commit: Commit) -> str:
        for edit in commit.edits:
            if edit.old:
                self.replace(edit.file, edit.old, edit.new)
            else:
                self.write(edit.file, f"{self.read(edit.file)}\n{edit.new}".encode())
        return self.commit(commit.subject)

    def open_week(self) -> tuple[Decimal, Decimal]:
        """Makes a full run, and sets usd.change to a tenth of its bill. Returns both amounts."""
        self.commit("Start the week")
        opening, full = self.run(all=True, fresh=True)
        self.troubles += [f"{gate} is red from the start" for gate in blocking(opening)]
        change = round(full / 10, 4)
        self.write("budget.yaml", {**BUDGET, "usd": {**BUDGET["usd"], "change": float(change)}})
        self.commit("Give each change a tenth of a full run")
        return full, change

    def run(self, **options: Any) -> tuple[Run, Decimal]:
        """The run, and what the provider billed for it."""
        before = self.provider.bill
        self.provider.requests.clear()
        run = orchestrator.run(config=self.config, yes=True, **options)
        billed = self.provider.bill - before
        if run.verdict not in ("passed", "failed") or run.spent_usd != billed:
            subject = self.git("log", "-1", "--format=%s")
            self.troubles.append(f"{subject}: {run.verdict}, {run.spent_usd} of {billed} counted")
        return run, billed


@contextmanager
def open_project() -> Iterator[Project]:
    """An empty one. The caller writes its files and gives its provider an `answer`."""
    for name in ("ORCHESTRATOR_HOME", "ORCHESTRATOR_LIVE", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        os.environ.pop(name, None)
    with TemporaryDirectory() as scratch, Provider() as provider:
        project = Project(Path(scratch, "project"), provider)
        project.write("budget.yaml", BUDGET)
        project.write(".gitignore", "__pycache__/\n")
        yield project


def blocking(run: Run) -> set[str]:
    return {result.id for result in run.results if result.blocks}


def paid_for(plan: Plan) -> frozenset[str]:
    """The scenarios that a plan buys, as opposed to those that recordings answer."""
    return frozenset(row.id for row in plan.scenarios if row.estimate_usd)


def show(targets: Sequence[Target]) -> int:
    """Prints the targets, and returns the exit code."""
    for measured, met in targets:
        print(f"{'met' if met else 'SHORT':<6}{measured}")
    return 0 if all(met for _, met in targets) else 1


def stand_in_answer(stand_in: Callable[[Any], Any], request: Any) -> Answer:
    """What a stand-in says to a request, as the provider's answer. Its output is counted."""
    given = stand_in(request)
    message = {"content": given} if isinstance(given, str) else given
    text = message["content"] or ""
    calls = [call["function"] for call in message.get("tool_calls", ())]
    written = (text, *(call[part] for call in calls for part in ("name", "arguments")))
    return Answer(
        text,
        tuple((call["name"], json.loads(call["arguments"])) for call in calls),
        output=sum(map(counter_for(f"openai:{request['model']}").count, written)),
    )
