"""Ranking against a random choice: `python -m benchmarks.week.recall RETAIL.jsonl LABELS.tsv`.

`plan --affected` chooses scenarios for each edit to the retail bot, and planted faults are scored
against that choice. It exits 1 unless ranking beats chance. benchmarks/week.md has the method.
"""

import csv
import random
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from statistics import fmean, quantiles

import orchestrator
from benchmarks.week.chance import Fault
from benchmarks.week.project import AFFECTED, Project, Target, open_project, paid_for, show
from benchmarks.week.recall_edits import GENERAL, RULES, THREES, TOOL_RESULTS
from benchmarks.week.retail import Retail, read_rows, renaming

DRAWS = 1000
LABELLED = "a labelled call"
CHANGES_DATA = "a labelled call that changes data"
LAST_CALL = "the last tool call (second labelling)"
UNRELATED = "an unrelated call"
_WRITING_TOOLS = ("cancel", "exchange", "modify", "return")

Choices = Mapping[str, frozenset[str]]  # the scenarios that are paid for, by edit
Mix = list[tuple[float, Fault]]  # faults, with weights that add up to 1


@dataclass(frozen=True, slots=True)
class Assumptions:
    """How wide a week's faults are, and how noisy its model is."""

    name: str
    dependent: int  # an edit to a rule breaks one in this many of the scenarios that depend on it
    general: int  # a general edit breaks one in this many of all
    stray: float  # the share of edits to rules whose fault lands on an unrelated call
    flaky: Decimal  # the share of paid scenarios that fail by chance, and are bought again


FRIENDLY = Assumptions("Friendly", dependent=2, general=5, stray=0, flaky=Decimal(0))
HARD = Assumptions("Hard", dependent=5, general=10, stray=0.15, flaky=Decimal("0.15"))


class Faults:
    """The faults that the edits may bring, by where they show."""

    def __init__(self, bot: Retail, data: Path, labels: Path) -> None:
        self.everything = frozenset(task.id for task in bot.tasks.values())
        self._reach: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        replies = {}
        for row in read_rows(data):
            if row["kind"] == "conversation" and row["run"] == 0:
                replies[row["task"]] = [m for m in row["messages"] if m["role"] == "assistant"]
            if row["kind"] == "edit":
                for number in row["affected_rule"] or ():
                    if bot.tasks[number].last_tool_step:
                        self._reach[LAST_CALL][bot.line_of(row)].add(bot.tasks[number].id)
        for label in csv.DictReader(labels.read_text("utf-8").splitlines(), delimiter="\t"):
            line, task = int(label["line"]), bot.tasks[int(label["task"])]
            self._reach[LABELLED][line].add(task.id)
            for index in label["messages"].split():
                calls = replies[task.number][int(index)].get("calls", ())
                if any(call["name"].startswith(_WRITING_TOOLS) for call in calls):
                    self._reach[CHANGES_DATA][line].add(task.id)

    def at(self, place: str, edits: Sequence[tuple[int, ...]], week: Assumptions) -> Mix:
        """One fault for each edited rule that has such a place, all equally likely."""
        faults = []
        for lines in edits:
            for line in lines:
                if place == UNRELATED:
                    faults.append(Fault(_name(lines), self.everything, 10))
                elif among := self._reach[place][line]:
                    faults.append(Fault(_name(lines), frozenset(among), week.dependent))
        return _evenly(faults)

    def general(self, week: Assumptions) -> Mix:
        return _evenly([Fault(_name(lines), self.everything, week.general) for lines in _GENERAL])

    def of_week(self, week: Assumptions) -> Mix:
        """Four edits to one rule, three to three rules, and five general ones."""
        parts = [(5 / 12, self.general(week))]
        for share, edits in ((4 / 12, _ONES), (3 / 12, THREES)):
            parts.append((share * week.stray, self.at(UNRELATED, edits, week)))
            for labelling in (LABELLED, LAST_CALL):
                parts.append((share * (1 - week.stray) / 2, self.at(labelling, edits, week)))
        mix: Mix = []
        for share, part in parts:
            mix += [(share * weight, fault) for weight, fault in part]
        return mix


_ONES = [(line,) for line in RULES]
_GENERAL = [(line,) for line in GENERAL]


def _name(lines: tuple[int, ...]) -> str:
    return "line " + ", ".join(map(str, lines))


def _evenly(faults: list[Fault]) -> Mix:
    return [(1 / len(faults), fault) for fault in faults]


def catch_rate(mix: Mix, choices: Choices) -> float:
    return sum(weight * fault.chance_caught(choices[fault.edit]) for weight, fault in mix)


def random_choices(like: Choices, everything: frozenset[str]) -> list[Choices]:
    """Seeded draws, each with as many scenarios for every edit as `like` has."""
    chance, ids = random.Random(1), sorted(everything)
    draws: list[Choices] = []
    for _ in range(DRAWS):
        draws.append({edit: frozenset(chance.sample(ids, len(like[edit]))) for edit in like})
    return draws


class Plans:
    """What the product would buy for each edit, when that edit alone follows a full run."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.choices: dict[str, frozenset[str]] = {}
        self._usd: dict[str, Decimal] = {}
        for lines in (*_ONES, *THREES, *_GENERAL):
            prompt = project.read("prompt.py").split("\n")
            for line in lines:  # the policy starts on the file's second line
                old, new = (RULES | GENERAL)[line]
                if old not in prompt[line + 1]:
                    raise ValueError(f"line {line} of the policy does not have {old!r}")
                prompt[line + 1] = prompt[line + 1].replace(old, new)
            project.write("prompt.py", "\n".join(prompt).encode())
            self._plan(_name(lines))
        for tool, words in TOOL_RESULTS.items():
            edit = renaming(tool, words)
            project.replace(edit.file, edit.old, edit.new)
            self._plan(tool)

    def _plan(self, edit: str) -> None:
        project = self._project
        project.commit(f"Edit {edit}")
        plan = orchestrator.plan(config=project.config, **AFFECTED)
        project.git("reset", "--hard", "HEAD~1")
        self.choices[edit], self._usd[edit] = paid_for(plan), plan.estimate_usd or Decimal(0)
        print(f"{edit}: {len(self.choices[edit])} for ~${self._usd[edit]:.3f}", file=sys.stderr)

    def share_of_full_runs(self, full: Decimal, week: Assumptions) -> Decimal:
        """The estimate for 32 commits and one full run, as a share of 32 full runs."""
        kinds = [(5, list(TOOL_RESULTS))]
        for commits, edits in ((4, _ONES), (3, THREES), (5, _GENERAL)):
            kinds.append((commits, [_name(lines) for lines in edits]))
        usd = Decimal(0)
        for commits, names in kinds:
            usd += commits * sum(self._usd[name] for name in names) / Decimal(len(names))
        return (full + usd * (1 + week.flaky)) / (32 * full)


def compare(faults: Faults, choices: Choices, week: Assumptions) -> tuple[list[str], list[Target]]:
    """The table of catch rates. Ranking has a target wherever a fault follows the edited rule."""
    rows = []
    for place in (LABELLED, CHANGES_DATA, LAST_CALL, UNRELATED):
        rows.append((f"One rule, at {place}", faults.at(place, _ONES, week), place != UNRELATED))
    rows.append(("Three rules, at a labelled call", faults.at(LABELLED, THREES, week), True))
    rows.append(("A general rule", faults.general(week), False))
    rows.append(("The week", faults.of_week(week), True))
    draws = random_choices(choices, faults.everything)
    table = [f"{week.name:<52}{'edits':>6}{'ranked':>8}{'random':>8}{'lucky':>8}"]
    targets = []
    for name, mix, has_target in rows:
        ranked, by_chance = catch_rate(mix, choices), [catch_rate(mix, draw) for draw in draws]
        lucky = quantiles(by_chance, n=20)[-1]
        edits = len({fault.edit for _, fault in mix})
        table.append(f"{name:<52}{edits:>6}{ranked:>8.1%}{fmean(by_chance):>8.1%}{lucky:>8.1%}")
        if has_target:
            measured = f"{week.name}: {name.lower()}: {ranked:.1%} (over {lucky:.1%})"
            targets.append((measured, ranked > lucky))
    return table, targets


def main(data: Path, labels: Path) -> int:
    with open_project() as project:
        bot = Retail(project, data)
        faults = Faults(bot, data, labels)
        project.provider.answer = bot.answer
        full, change = project.open_week()
        plans = Plans(project)
    sizes = [len(plans.choices[_name(lines)]) for lines in (*_ONES, *THREES, *_GENERAL)]
    print(f"A full run is ${full:.2f}, and usd.change is ${change:.2f}.")
    print(f"A prompt edit buys {min(sizes)} to {max(sizes)} scenarios, mean {fmean(sizes):.1f}.")
    print(f"Lucky is the rate that 95% of {DRAWS} random choices do not pass.\n")
    targets = [(trouble, False) for trouble in project.troubles]
    for week in (FRIENDLY, HARD):
        table, met = compare(faults, plans.choices, week)
        share = plans.share_of_full_runs(full, week)
        print(*table, f"It costs ~{share:.1%} of a full run on every commit.\n", sep="\n")
        targets += met
    return show(targets)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python -m benchmarks.week.recall RETAIL.jsonl LABELS.tsv")
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
