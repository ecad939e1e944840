"""The best case, a bot with a prompt for each flow: `python -m benchmarks.week.by_flow`.

Every dollar is from the bill of a loopback provider that serves the example's stand-in model.
It exits 1 if a target is missed. benchmarks/week.md has the method.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

import orchestrator
from benchmarks.week.by_flow_commits import PRICE_GUARD, WEEK
from benchmarks.week.project import (
    BUDGET,
    Commit,
    Project,
    Target,
    blocking,
    open_project,
    show,
    stand_in_answer,
)
from examples.shop.stand_in.model import complete
from orchestrator.core.result import Run
from tests.support.project import Folder
from tests.support.provider import Answer

FULL, SMOKE, AFFECTED, COVER = "full", "smoke", "--affected", "--cover"
EVERYTHING = {"all": True, "fresh": True}
WAYS: dict[str, dict[str, Any]] = {
    FULL: EVERYTHING,
    SMOKE: {"smoke": True, "fresh": True},
    AFFECTED: {"affected": True, "base": "HEAD~1"},
    COVER: {"affected": True, "base": "HEAD~1", "cover": True},
}
CHANGE_USD = 0.2  # about a tenth of a full run, as in the other weeks
CAUGHT, LISTED, SILENT = "caught", "listed", "missed"


@dataclass(frozen=True, slots=True)
class Week:
    opening: Decimal
    bills: list[Decimal]  # by commit
    fates: list[str]  # by commit; empty for one with no regression
    troubles: list[str]

    @property
    def usd(self) -> Decimal:
        return self.opening + sum(self.bills)


@cache
def _answer(body: str) -> Answer:
    request = json.loads(body)
    tokens = orchestrator.count_tokens(request, f"openai:{request['model']}")
    return replace(stand_in_answer(complete, request), input=tokens)


@contextmanager
def open_shop(example: Path) -> Iterator[Project]:
    with open_project() as shop:
        not_budget = shutil.ignore_patterns("budget.*")
        shutil.copytree(example, shop.root, ignore=not_budget, dirs_exist_ok=True)
        shop.provider.answer = lambda request: _answer(json.dumps(request.body))
        settings = yaml.safe_load(shop.read("orchestrator.yaml"))
        settings["providers"] = {"openai": {"base_url": shop.provider.openai_url}}
        settings["parallel"] = 1  # with an instant model, a second worker only adds start-up time
        shop.write("orchestrator.yaml", settings)
        shop.write("budget.yaml", {**BUDGET, "usd": {**BUDGET["usd"], "change": CHANGE_USD}})
        shop.commit("Start the week")
        yield shop


def live_the_week(example: Path, way: str) -> Week:
    with open_shop(example) as shop:
        # The two that rely on recordings pay for renewing them.
        opening = shop.run(**EVERYTHING)[1] if way in (AFFECTED, COVER) else Decimal(0)
        bills, fates, red = [], [], set[str]()
        for commit in WEEK:
            if red.intersection(commit.breaks):
                shop.troubles.append(f"{commit.breaks} was red before the commit that breaks it")
            shop.apply(commit)
            run, billed = shop.run(**WAYS[way])
            red = blocking(run)
            bills.append(billed)
            fates.append(_fate(commit, run))
            print(f"{way} {len(bills)}/{len(WEEK)} ${billed:.4f} {fates[-1]}", file=sys.stderr)
        if red:
            shop.troubles.append(f"the week ends with {sorted(red)} still red")
    return Week(opening, bills, fates, shop.troubles)


def single_runs(example: Path) -> list[Target]:
    with open_shop(example) as shop:
        targets = [_cold_probe(shop, "no budget.lock")]
        shop.run(all=True)
        calls = len(shop.provider.requests)
        targets.append((f"A repeated run makes {calls} provider calls", calls == 0))
        if shop.spawn("budget", "update").code:
            raise RuntimeError("budget.lock could not be written")
        shop.commit("Lock the measured tokens")
        shutil.rmtree(shop.root / ".orchestrator")  # what a fresh clone has
        targets.append(_cold_probe(shop, "a budget.lock"))
        shop.apply(PRICE_GUARD)
        run, billed = shop.run(**WAYS[AFFECTED])
        fate = _fate(PRICE_GUARD, run)
        met = fate == CAUGHT and not billed
        targets.append((f"A regression in the guard's code is {fate} for ${billed:.2f}", met))
        return [*targets, *((trouble, False) for trouble in shop.troubles)]


def _cold_probe(shop: Project, having: str) -> Target:
    probed = orchestrator.plan(config=shop.config, all=True, probe=True).estimate_usd or 0
    billed = shop.run(all=True)[1]
    error = probed / billed - 1
    figures = f"${probed:.2f} against ${billed:.2f} billed, {error:+.1%}"
    return f"Cold probe with {having}: {figures} (within 15%)", abs(error) <= Decimal("0.15")


def _fate(commit: Commit, run: Run) -> str:
    if not commit.breaks:
        return ""
    if commit.breaks[0] in blocking(run):
        return CAUGHT
    unchecked = {gate.id for gate in run.debt.unchecked}
    return LISTED if commit.breaks[0] in unchecked else SILENT


def _week_targets(weeks: dict[str, Week]) -> list[Target]:
    full, affected, cover = weeks[FULL], weeks[AFFECTED], weeks[COVER]
    silent = affected.fates.count(SILENT)
    lost = sum(a == CAUGHT != b for a, b in zip(full.fates, cover.fates, strict=True))
    affected_share, cover_share = affected.usd / full.usd, cover.usd / full.usd
    return [
        (f"--affected costs {affected_share:.1%} (at most 15%)", affected_share <= Decimal("0.15")),
        (f"--affected misses {silent} in silence", not silent),
        (f"--cover costs {cover_share:.1%} (at most 25%)", cover_share <= Decimal("0.25")),
        (f"--cover misses {lost} that the full run catches", not lost),
        *((f"{way}: {trouble}", False) for way, week in weeks.items() for trouble in week.troubles),
    ]


def _print_tables(weeks: dict[str, Week]) -> None:
    print(f"{'':<18}", *(f"{way:>14}" for way in weeks))
    print(f"{'   opening run':<18}", *(f"{week.opening:>14.2f}" for week in weeks.values()))
    for n, commit in enumerate(WEEK):
        cells = (f"{week.fates[n]:>8}{week.bills[n]:>6.2f}" for week in weeks.values())
        print(f"{n + 1:>2} {commit.kind:<15}", *cells)
    print(f"\n{'':<12}{'bill':>9}{'share':>8}{CAUGHT:>8}{LISTED:>8}{SILENT:>8}")
    for way, week in weeks.items():
        counts = "".join(f"{week.fates.count(fate):>8}" for fate in (CAUGHT, LISTED, SILENT))
        print(f"{way:<12}{f'${week.usd:.2f}':>9}{week.usd / weeks[FULL].usd:>8.1%}{counts}")
    print("\nListed: not caught, but its scenario was listed as unchecked.")
    for commit, fate in zip(WEEK, weeks[AFFECTED].fates, strict=True):
        if fate in (LISTED, SILENT):
            print(f"  --affected, {fate}: {commit.breaks[0]}")


def main() -> int:
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(len(WAYS)) as pool:
        example = Folder(scratch).copy_example().root
        lived = {way: pool.submit(live_the_week, example, way) for way in WAYS}
        singles = pool.submit(single_runs, example)
        weeks = {way: lived[way].result() for way in WAYS}
        targets = [*_week_targets(weeks), *singles.result()]
    print("Dollars billed for the stand-in model, at the list prices of the example's models.\n")
    _print_tables(weeks)
    print()
    return show(targets)


if __name__ == "__main__":
    sys.exit(main())
