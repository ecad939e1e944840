"""The headline week, on bots with one prompt: `python -m benchmarks.week [RETAIL.jsonl]`.

Every dollar is from the bill of a loopback provider. It exits 1 if a target is missed.
benchmarks/week.md has the method.
"""

import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import orchestrator
from benchmarks.week.chance import chance_to_meet
from benchmarks.week.project import (
    AFFECTED,
    Commit,
    Project,
    Target,
    blocking,
    open_project,
    paid_for,
    show,
)
from benchmarks.week.retail import CLAUDE, Retail
from benchmarks.week.shop import OnePromptShop
from orchestrator.core.usage import ZERO

Bot = OnePromptShop | Retail
IN_CODE = ("code", "tool result")


@dataclass(slots=True)
class Outcome:
    """What one commit cost, and what became of its regression."""

    commit: Commit
    hash: str
    usd: Decimal
    caught: bool
    bought: int  # gates that were paid for
    by_chance: float  # that as many random gates would have caught it
    covered: bool = False  # a later `--cover` turned it up
    bisected: bool = False  # and `bisect` named this commit
    bisect_usd: Decimal = ZERO
    alters_replies: bool = False  # it brings a regression, or mends one


def measure(make_bot: Callable[[Project], Bot]) -> tuple[list[str], list[Target]]:
    """Lives one week. Returns its table and its targets."""
    with open_project() as project:
        bot = make_bot(project)
        project.provider.answer = bot.answer
        full, change = project.open_week()
        everything = orchestrator.plan(config=project.config, all=True).scenarios
        gates = {row.id for row in everything if row.tier == "gating" and row.kind == "scripted"}
        outcomes: list[Outcome] = []
        repeats, red = ZERO, set[str]()
        for commit in bot.week:
            if commit.kind not in IN_CODE and not commit.breaks:  # it may be about to mend one
                _look_for_missed(project, outcomes)
            made = project.apply(commit)
            bot.cache = type(bot.cache)()  # the provider's cache does not last between commits
            run, billed = project.run(**AFFECTED)
            was_red, red = red, blocking(run)
            caught, bought = bool(red & {*commit.breaks}), len(paid_for(run.plan) & gates)
            by_chance = chance_to_meet(len(gates), len(commit.breaks), bought)
            outcomes.append(Outcome(commit, made, billed, caught, bought, by_chance))
            outcomes[-1].alters_replies = bool(commit.breaks or was_red - red)
            if commit.breaks:
                again, billed_again = project.run(**AFFECTED)
                repeats += billed_again
                if blocking(again) != red:
                    project.troubles.append(f"{commit.subject}: a repeat gave other reds")
            if commit.kind in IN_CODE:
                _look_for_missed(project, outcomes[-1:])
            print(f"{bot.name}: {_row(len(outcomes), outcomes[-1])}", file=sys.stderr)
        closing, cover = project.run(**AFFECTED, cover=True)
        project.troubles += [f"{gate} is red at the end" for gate in blocking(closing)]
    table = [f"{bot.name}: a full run is ${full:.2f}, and usd.change is ${change:.2f}."]
    table += [_row(n, outcome) for n, outcome in enumerate(outcomes, 1)]
    table.append(f"A cover at the week's end, outside the bill: ${cover:.2f}")
    targets = _targets(outcomes, full, repeats)
    return table, [*targets, *((trouble, False) for trouble in project.troubles)]


def _look_for_missed(project: Project, outcomes: list[Outcome]) -> None:
    """Runs `--cover` and `bisect` on a copy, so that the week itself gains nothing from them."""
    missed = [each for each in outcomes if each.commit.breaks and not (each.caught or each.covered)]
    if not missed:
        return
    copy = Project(shutil.copytree(project.root, project.root.with_name("copy")), project.provider)
    red = blocking(copy.run(**AFFECTED, cover=True)[0])
    for outcome in missed:
        if gates := sorted(red.intersection(outcome.commit.breaks)):
            before = project.provider.bill
            found = copy.cli("bisect", gates[0], "--yes", "--json").json
            outcome.covered, outcome.bisected = True, found["commit"] == outcome.hash
            outcome.bisect_usd = project.provider.bill - before
    project.troubles += copy.troubles
    shutil.rmtree(copy.root)


def _row(number: int, outcome: Outcome) -> str:
    fate = "caught" if outcome.caught else "missed" if outcome.commit.breaks else ""
    if outcome.covered:
        fate += f", covered, {'' if outcome.bisected else 'NOT '}bisected ${outcome.bisect_usd:.3f}"
    spent = f"{outcome.bought:>4} gates{outcome.usd:>8.3f}"
    return f"{number:>2} {outcome.commit.kind:<12}{spent}  {fate}".rstrip()


def _targets(outcomes: list[Outcome], full: Decimal, repeats: Decimal) -> list[Target]:
    bill = full + sum(each.usd for each in outcomes)
    share = bill / (full * len(outcomes))
    broken = [each for each in outcomes if each.commit.breaks]
    code = [each.caught for each in broken if each.commit.kind in IN_CODE]
    prompt = [each.caught for each in broken if each.commit.kind not in IN_CODE]
    by_chance = sum(each.by_chance for each in broken if each.commit.kind not in IN_CODE)
    rest = [each.bisected for each in broken if not each.caught]
    # Breaking a reply in code alters the requests that quote it, and so does mending it.
    idle = sum(e.usd for e in outcomes if e.commit.kind == "code" and not e.alters_replies)
    baseline = f"${bill:.2f} against ${full * len(outcomes):.2f}"
    return [
        (f"The bill is {baseline}: {share:.1%} (at most 9%)", share <= Decimal("0.09")),
        (f"Regressions in code caught at once: {sum(code)} of {len(code)} (all)", all(code)),
        (
            f"Prompt regressions caught at once: {sum(prompt)} of {len(prompt)} (at least 70%)",
            sum(prompt) >= 0.7 * len(prompt),
        ),
        (f"As many random gates would catch {by_chance:.1f} (fewer)", by_chance < sum(prompt)),
        (f"Of the rest, found by --cover and bisect: {sum(rest)} of {len(rest)}", all(rest)),
        (f"Commits that alter no request cost ${idle:.4f}", not idle),
        (f"Repeats cost ${repeats:.4f}", not repeats),
    ]


def cache_marks(data: Path) -> str:
    """The saving from cache marks alone: one full run on Claude's prices, without and with them."""
    bills = []
    for marks in (False, True):
        with open_project() as project:
            bot = Retail(project, data, CLAUDE, gateway={"cache_prompts": marks})
            project.provider.answer = bot.answer
            bills.append(project.run(all=True, fresh=True)[1])
            if project.troubles:
                raise RuntimeError(project.troubles)
    plain, marked = bills
    return f"A full run on Claude: ${plain:.2f}; with marks ${marked:.2f} ({marked / plain:.0%})."


def main(data: Path | None) -> int:
    bots = [OnePromptShop, *([partial(Retail, data=data)] if data else [])]
    with ProcessPoolExecutor(2) as pool:
        weeks = [pool.submit(measure, bot) for bot in bots]
        marks = pool.submit(cache_marks, data) if data else None
        results = [week.result() for week in weeks]
    codes = []
    for table, targets in results:
        print(*table, sep="\n")
        codes.append(show(targets))
        print()
    if marks:
        print(marks.result())
    return max(codes)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else None))
