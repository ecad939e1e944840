"""What has been measured so far, and the figures that follow from it."""

from collections.abc import Sequence
from math import comb
from statistics import fmean

from pydantic import BaseModel

from benchmarks.week.project import Target

CONVERSATIONS = 5  # for each edit
TRIES = 3  # that tell a broken gate from chance


class Outcome(BaseModel):
    """One conversation on new replies."""

    gate: str
    passed: bool
    usd: float


class Stage(BaseModel):
    """What `coverage --prove` or `--draft` cost, and the map that it left."""

    usd: float = 0
    attempts: int = 0
    statuses: dict[str, str] = {}  # by rule
    is_over: bool = False
    was_cut_short: bool = False

    @property
    def guarded(self) -> int:
        return list(self.statuses.values()).count("guarded")


class Audit(BaseModel):
    """A guard, tried again with its rule changed in the file."""

    rule: str
    gate: str
    failures: int  # of TRIES


class Commit(BaseModel):
    """An edit, the gates that were chosen for it, and the full run that followed."""

    name: str
    is_faulty: bool
    with_map: list[str]
    without_map: list[str]
    full_run: list[Outcome]
    repeated: list[str]  # the reds that failed every time

    @property
    def reds(self) -> set[str]:
        return {each.gate for each in self.full_run if not each.passed}


class Figures(BaseModel):
    """The benchmark's state, which is saved after every step."""

    settings: dict[str, str | float | None] = {}
    opening: list[list[Outcome]] = []  # full runs
    set_aside: list[str] = []  # gates that passed in none of them
    proving: Stage = Stage()
    drafting: Stage = Stage()
    new_gates: list[Outcome] | None = None  # the first results of what was drafted
    guards: list[tuple[str, str, str]] = []  # rule, gate, and how the rule was changed
    audits: list[Audit] = []
    commits: list[Commit] = []

    @property
    def full_run(self) -> tuple[float, int]:
        """The dollars and the conversations of a full run, before anything is drafted."""
        kept = [[each for each in run if each.gate not in self.set_aside] for run in self.opening]
        return fmean(sum(each.usd for each in run) for run in kept), len(kept[0])

    def failure_rate(self, gate: str) -> float:
        """With the whole prompt."""
        runs = (*self.opening, self.new_gates or [])
        failed = [not each.passed for run in runs for each in run if each.gate == gate]
        return fmean(failed) if failed else 0

    def is_false(self, audit: Audit) -> bool:
        """True unless the gate mostly fails without its rule, and does not with it."""
        return audit.failures <= TRIES / 2 or self.failure_rate(audit.gate) > 0.5

    def broken_by(self, commit: Commit) -> set[str]:
        return {gate for gate in commit.repeated if self.failure_rate(gate) == 0}


class Score(BaseModel):
    """How one way of choosing gates did. For a random choice the counts are expected values."""

    caught: float = 0  # faulty edits
    harmless_red: float = 0  # harmless edits with any red
    chance_red: float = 0  # edits of either kind with a red that the edit did not break
    conversations: float = 0
    usd: float = 0


def scores(figures: Figures) -> dict[str, Score]:
    """Every way of choosing, scored on the replies of the same full runs."""
    found: dict[str, Score] = {}
    for commit in figures.commits:
        prices = {each.gate: each.usd for each in commit.full_run}
        broken = figures.broken_by(commit)
        choices = {
            "With the map": commit.with_map,
            "Without the map": commit.without_map,
            "At random": None,
            "A full run": list(prices),
        }
        for name, chosen in choices.items():
            score = found.setdefault(name, Score())
            if commit.is_faulty:
                score.caught += _chance_of_any(broken, chosen, len(prices))
            else:
                score.harmless_red += _chance_of_any(commit.reds, chosen, len(prices))
            score.chance_red += _chance_of_any(commit.reds - broken, chosen, len(prices))
            if chosen is None:
                score.conversations += CONVERSATIONS
                score.usd += CONVERSATIONS * fmean(prices.values())
            else:
                score.conversations += len(chosen)
                score.usd += sum(prices[gate] for gate in chosen)
    return found


def _chance_of_any(wanted: set[str], chosen: Sequence[str] | None, gates: int) -> float:
    """That the choice has one of the wanted gates. None stands for a random choice."""
    if chosen is None:
        return 1 - comb(gates - len(wanted), CONVERSATIONS) / comb(gates, CONVERSATIONS)
    return float(not wanted.isdisjoint(chosen))


def targets(figures: Figures) -> list[Target]:
    """The three aims. One that has not been measured is not met."""
    return [_proving_target(figures), _guards_target(figures), _catching_target(figures)]


def _proving_target(figures: Figures) -> Target:
    if not figures.proving.is_over:
        return "Proving is not finished", False
    runs = figures.proving.usd / figures.full_run[0]
    return f"Proving costs {runs:.2f} full runs (at most 2)", runs <= 2


def _guards_target(figures: Figures) -> Target:
    false, tried = sum(map(figures.is_false, figures.audits)), len(figures.audits)
    measured = f"{false} of {tried} guards tried again are false (under 5%)"
    return measured, false < 0.05 * tried


def _catching_target(figures: Figures) -> Target:
    """A fault that even a full run misses counts as missed."""
    faults = sum(commit.is_faulty for commit in figures.commits)
    if not faults:
        return "No faulty edit has been tried", False
    score = scores(figures)["With the map"]
    each = score.conversations / len(figures.commits)
    measured = f"{score.caught:.0f} of {faults} faults caught, for {each:.1f} conversations an edit"
    is_met = score.caught >= 0.95 * faults and each <= CONVERSATIONS
    return f"{measured} (95%, for {CONVERSATIONS})", is_met


def report(figures: Figures) -> list[str]:
    """The figures, and then every miss by name."""
    if not figures.opening:
        return []
    usd, gates = figures.full_run
    flaky = {each.gate for run in figures.opening for each in run if not each.passed}
    lines = [
        f"A full run is {gates} gates, and costs ${usd:.5f}.",
        f"Set aside, since they never passed: {', '.join(figures.set_aside) or 'none'}",
        f"Failed by chance: {', '.join(sorted(flaky - {*figures.set_aside})) or 'none'}",
    ]
    for name, stage in (("--prove", figures.proving), ("--draft", figures.drafting)):
        if stage.statuses:
            cut = " It was cut short." if stage.was_cut_short or not stage.is_over else ""
            lines.append(
                f"After {name}, {stage.guarded} of {len(stage.statuses)} rules are guarded, for "
                f"{stage.attempts} conversations and ${stage.usd:.5f} "
                f"({stage.usd / usd:.2f} full runs).{cut}"
            )
    lines.append(f"{len(figures.audits)} of {len(figures.guards)} guards were tried again.")
    return [*lines, *_table(figures), "", *_misses(figures), ""]


def _table(figures: Figures) -> list[str]:
    edits = len(figures.commits)
    faults = sum(commit.is_faulty for commit in figures.commits)
    if not edits:
        return []
    lines = [
        "",
        f"{'':<16}{'faults':>10}{'harmless':>10}{'chance':>10}{'gates':>10}{'dollars':>10}",
        f"{'':<16}{'caught':>10}{'but red':>10}{'reds':>10}{'an edit':>10}{'an edit':>10}",
        f"{'Of':<16}{faults:>10}{edits - faults:>10}{edits:>10}",
    ]
    for name, score in scores(figures).items():
        counts = (score.caught, score.harmless_red, score.chance_red, score.conversations / edits)
        cells = "".join(f"{count:>10.1f}" for count in counts)
        lines.append(f"{name:<16}{cells}{score.usd / edits:>10.5f}")
    return lines


def _misses(figures: Figures) -> list[str]:
    statuses = figures.drafting.statuses or figures.proving.statuses
    lines = [f"{status}: {rule}" for rule, status in statuses.items() if status != "guarded"]
    for audit in filter(figures.is_false, figures.audits):
        without, whole = audit.failures / TRIES, figures.failure_rate(audit.gate)
        lines.append(
            f'false guard: {audit.gate} fails {without:.0%} without "{audit.rule}", '
            f"and {whole:.0%} with it"
        )
    for commit in figures.commits:
        broken = figures.broken_by(commit)
        if commit.is_faulty and broken.isdisjoint(commit.with_map):
            gates = ", ".join(sorted(broken)) or "no steady gate"
            lines.append(f"missed: {commit.name} (broke {gates})")
    return lines
