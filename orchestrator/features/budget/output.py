"""Shows the result of `budget check`, on the terminal or as a pull request comment."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from orchestrator.core.errors import ExitCode
from orchestrator.core.result import Run
from orchestrator.core.text import counted
from orchestrator.core.usage import dollars
from orchestrator.features.budget.corpus_check import AddedScenario, BudgetCheck, FlowChange
from orchestrator.planning.totals import CorpusTotals
from orchestrator.reports import phrases
from orchestrator.reports.markdown import markdown_text
from orchestrator.reports.phrases import BOT_IS_SIMULATED, about
from orchestrator.reports.terminal.screen import Screen

_COLUMNS = ("flow", "scenarios", "turns", "full run", "smoke")

# A workflow finds its own comment by this first line. It must never change.
MARKER = "<!-- orchestrator:budget -->"
# GitHub takes 65,536 characters: no list may have more than its share.
_LIST_CHARACTERS = 9_000
_LONGEST = 600


def show_budget(screen: Screen, check: BudgetCheck) -> None:
    rows = [_row(each.flow, each.base, each.head) for each in check.flows]
    screen.table([_COLUMNS, *rows, _row("total", check.base, check.head)], "<>>>>")
    screen.line()
    facts = [
        ("Base", [check.base_ref] if check.base_ref else []),
        ("Added", [_added_line(added) for added in check.added]),
        ("Dollars", [BOT_IS_SIMULATED] if check.simulated else []),
        ("Note", list(check.notes)),
    ]
    for label, texts in facts:
        for text in texts:
            screen.paragraph(text, f"  {label:<10}")
    for warning in check.callouts:
        screen.paragraph(warning.message, "  Review    ", "yellow")
    screen.line()
    for violation in check.violations:
        screen.paragraph(f"{violation}\n", colour="red")
    if check.base:
        growth = _growth_line(check.base, check.head, simulated=check.simulated)
        screen.paragraph(f"This change adds to every run: {growth}")
    screen.paragraph(_verdict_line(check), colour="red" if check.violations else "green")


def budget_comment(check: BudgetCheck, run: Run | None) -> str:
    """The Markdown comment for a pull request. `run` is this commit's run, if it has one."""
    return f"{MARKER}\n" + "\n\n".join(filter(None, _blocks(check, run))) + "\n"


def _blocks(check: BudgetCheck, run: Run | None) -> Iterator[str]:
    yield f"### {_lead(run)}{_verdict_line(check)}"
    yield _listed([f"- {_text(violation)}" for violation in check.violations])
    if check.callouts:
        lines = [f"> - {_text(warning.message)}" for warning in check.callouts]
        yield f"> [!WARNING]\n> **For the reviewer**\n{_listed(lines)}"
    if run:
        spent = phrases.spend_line(run).removeprefix("Spent ")
        yield f"**This run spent:** {_text(spent)} {_text(phrases.verdict_line(run))}"
    else:
        yield "**This run spent:** no run is recorded for this commit."
    if check.base:
        growth = _growth_line(check.base, check.head, simulated=check.simulated)
        yield f"**This PR adds to every run:** {_text(growth)}"
    elif check.base_ref:
        yield "**This PR adds to every run:** unknown, as the base does not load."
    yield _table([each for each in check.flows if each.base not in (None, each.head)], check)
    if check.added:
        yield "**Added scenarios**"
        yield _listed([f"- {_text(_added_line(added))}" for added in check.added])
    notes = [*check.notes, *([f"The base is {check.base_ref}."] if check.base_ref else [])]
    notes += [phrases.BOT_IS_SIMULATED] if check.simulated else []
    yield "**Notes**"
    yield _listed([f"- {_text(note)}" for note in notes])
    yield "<details><summary>Every flow</summary>"
    yield _table(check.flows, check)
    yield "</details>"


def _lead(run: Run | None) -> str:
    """Words to start the heading unless all is well, so that it is not taken for a pass."""
    if run is None:
        return ""
    if run.exit_code == ExitCode.PASSED:
        if not (run.debt and run.debt.unchecked):
            return ""
        return f"So far, {phrases.checked_phrase(run.debt.checked, run.debt.gates)}. "
    return "A gate failed. " if run.verdict == "failed" else "The run has no verdict. "


def _table(flows: Sequence[FlowChange], check: BudgetCheck) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    rows = [line(_row("total", check.base, check.head))]
    rows += [line(_row(each.flow, each.base, each.head)) for each in flows]
    return _listed([line(_COLUMNS), "|---|--:|--:|--:|--:|", *rows])


def _listed(lines: Sequence[str]) -> str:
    """Joins as many lines as fit in one list's share of the comment, and counts the rest."""
    room = _LIST_CHARACTERS
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return "\n".join((*lines[:count], "", f"And {len(lines) - count} more: see `--json`."))
    return "\n".join(lines)


def _text(text: str) -> str:
    text = " ".join(text.split())
    return markdown_text(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")


def _verdict_line(check: BudgetCheck) -> str:
    cap = "" if check.cap is None else f" of {check.cap}"
    size = f"{counted(check.head.scenarios, 'scenario')}, {check.head.turns}{cap} turns"
    if check.violations:
        return f"Budget check failed: {size}."
    kinds = {warning.kind for warning in check.callouts}
    raised = [word for word in ("cap", "ceiling") if f"{word}_raised" in kinds]
    how = f", with a raised {' and '.join(raised)}" if raised else ""
    return f"Within budget{how}: {size}."


def _growth_line(base: CorpusTotals, head: CorpusTotals, *, simulated: bool) -> str:
    turns = head.turns - base.turns
    if not turns and (base.full_usd, base.smoke_usd) == (head.full_usd, head.smoke_usd):
        return "no turns." if head.full_usd is None else "nothing."
    full, smoke = _change(base.full_usd, head.full_usd), _change(base.smoke_usd, head.smoke_usd)
    return (
        f"{turns:+} {'turn' if abs(turns) == 1 else 'turns'}; {full} a full run and {smoke} a "
        f"smoke run ({'estimated, simulated' if simulated else 'estimated'})."
    )


def _row(name: str, base: CorpusTotals | None, head: CorpusTotals) -> tuple[str, ...]:
    """A table row. Where the base's figure differs, a cell reads "old to new"."""

    def cells(totals: CorpusTotals) -> tuple[str, ...]:
        usd = about(totals.full_usd), about(totals.smoke_usd)
        return str(totals.scenarios), str(totals.turns), *usd

    pairs = zip(cells(base or head), cells(head), strict=True)
    return name, *(new if old == new else f"{old} to {new}" for old, new in pairs)


def _added_line(added: AddedScenario) -> str:
    line = f"{added.id} ({counted(added.turns, 'turn')}, {about(added.estimate_usd)})."
    if added.nearest:
        opening = counted(added.shared_turns, "turn")
        same = f", which opens with the same {opening}" if added.shared_turns else ""
        line += f" The nearest that could absorb it: {added.nearest}{same}."
    return line


def _change(old: Decimal | None, new: Decimal | None) -> str:
    if old is None or new is None:
        return "unknown dollars"
    return f"{'+' if new >= old else ''}{dollars(new - old)}"
