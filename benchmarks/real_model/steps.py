"""The measurement, as steps that each leave the figures fit to be saved."""

import json
import re
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.real_model.edits import PROMPT, Edit, in_order
from benchmarks.real_model.scoring import CONVERSATIONS, TRIES, Audit, Commit, Figures, Stage
from benchmarks.real_model.shop_project import Shop, Stopped

_OPENING_RUNS = 2

Step = tuple[str, Callable[[], None]]


class Measurement:
    """Fills in `figures`, from wherever they have got to."""

    def __init__(self, shop: Shop, figures: Figures, seconds: float, draft_seconds: float) -> None:
        self._shop = shop
        self._figures = figures
        self._deadline = time.monotonic() + seconds
        self._draft_seconds = draft_seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def steps(self) -> Iterator[Step]:
        """Those that are still to do. Each must be done before the next is asked for."""
        figures = self._figures
        if not figures.opening:
            yield "Opening full runs", self._open
        while not figures.proving.is_over:
            yield "coverage --prove", self._prove
        while not figures.drafting.is_over:
            yield "coverage --draft", self._draft
        if figures.new_gates is None:
            yield "The drafted gates' first runs", self._adopt
        for number, guard in enumerate(figures.guards):
            if number >= len(figures.audits):
                name = f"Guard {number + 1} of {len(figures.guards)}: {guard[0]}"
                yield name, partial(self._audit, *guard)
        edits = in_order()
        for number, edit in enumerate(edits):
            if number >= len(figures.commits):
                yield f"Edit {number + 1} of {len(edits)}: {edit.name}", partial(self._try, edit)

    def _open(self) -> None:
        shop, figures = self._shop, self._figures
        shop.create()
        runs = [shop.run(all=True, fresh=True) for _ in range(_OPENING_RUNS)]
        passed = {each.gate for run in runs for each in run if each.passed}
        if len(passed) < CONVERSATIONS:
            raise Stopped(f"Only {len(passed)} gates pass, so the model cannot play this bot.")
        figures.set_aside = [each.gate for each in runs[0] if each.gate not in passed]
        shop.remove_gates(figures.set_aside)
        shop.commit("Set aside the gates that never pass")
        shop.keep()
        figures.opening = runs

    def _prove(self) -> None:
        stage = self._figures.proving
        stage.is_over = self._cover(stage, "--prove", self.seconds_left)

    def _draft(self) -> None:
        stage, is_limited = self._figures.drafting, self._draft_seconds < self.seconds_left
        is_done = self._cover(stage, "--draft", min(self._draft_seconds, self.seconds_left))
        stage.was_cut_short = is_limited and not is_done
        stage.is_over = is_done or is_limited

    def _cover(self, stage: Stage, flag: str, seconds: float) -> bool:
        """Adds the command's bill to the stage. Returns whether it finished in time."""
        self._shop.restore()
        found = self._shop.coverage(flag, "--yes", seconds=seconds)
        self._shop.keep()
        stage.usd += found["spent_usd"]
        stage.attempts += found["attempts"]
        stage.statuses = {rule["text"]: rule["status"] for rule in found["rules"]}
        if found["stopped"] and not found["interrupted"]:
            raise Stopped(found["stopped"])
        return not found["interrupted"]

    def _adopt(self) -> None:
        """Takes every draft unread, and gives each change the price of five conversations."""
        shop, figures = self._shop, self._figures
        shop.restore()
        usd, gates = figures.full_run
        # A little over, since some gates cost more than the mean.
        shop.write_budget(change=round((CONVERSATIONS + 0.5) * usd / gates, 8))
        shop.commit("Take the drafts and the proofs")
        new_gates = shop.run(all=True)  # recordings answer the others
        if ids := [each.gate for each in new_gates]:
            new_gates += shop.run(scenario=ids, fresh=True, iterations=_OPENING_RUNS - 1)
        changes = {}
        for proof in json.loads(shop.read("coverage.lock"))["proofs"]:
            if proof["finding"] == "guards":
                changes[proof["rule"], proof["gate"]] = proof["change"]
        guards = []
        for rule in reversed(shop.coverage()["rules"]):  # upwards, which keeps a server's prefix
            guards += [(rule["text"], g, changes[rule["text"], g]) for g in rule["guards"]]
        shop.keep()
        figures.guards, figures.new_gates = guards, new_gates

    def _audit(self, rule: str, gate: str, change: str) -> None:
        self._shop.restore()
        self._shop.write("prompt.md", changed(rule, change).encode())
        tries = self._shop.run(scenario=gate, fresh=True, iterations=TRIES)
        failures = sum(not each.passed for each in tries if each.gate == gate)
        self._figures.audits.append(Audit(rule=rule, gate=gate, failures=failures))

    def _try(self, edit: Edit) -> None:
        shop = self._shop
        shop.restore()
        shop.write("prompt.md", edit.prompt.encode())
        shop.commit("Edit the prompt")
        with_map = shop.chosen()
        (shop.root / "coverage.lock").unlink()
        without_map = shop.chosen()
        full_run = shop.run(all=True, fresh=True)
        reds = [each.gate for each in full_run if not each.passed]
        again = shop.run(scenario=reds, fresh=True, iterations=TRIES - 1) if reds else []
        passed = {each.gate for each in again if each.passed}
        commit = Commit(
            name=edit.name,
            is_faulty=edit.is_faulty,
            with_map=with_map,
            without_map=without_map,
            full_run=full_run,
            repeated=[gate for gate in reds if gate not in passed],
        )
        self._figures.commits.append(commit)


def changed(rule: str, change: str) -> str:
    """The prompt without the rule's line, or with its number one higher."""
    (line,) = (line for line in PROMPT.splitlines(keepends=True) if rule in line)
    if change == "removed":
        return PROMPT.replace(line, "")
    return PROMPT.replace(line, re.sub(r"\d+", lambda number: str(int(number[0]) + 1), line))
