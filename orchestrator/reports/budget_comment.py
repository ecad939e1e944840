"""A budget check as one pull request comment: verdict first, detail folded."""

from collections.abc import Iterator, Sequence

from orchestrator.errors import ExitCode
from orchestrator.outcome import Run
from orchestrator.planning.comparison import BudgetCheck, FlowChange
from orchestrator.reports import phrases
from orchestrator.reports.budget_phrases import COLUMNS, added_line, growth_line, row, verdict_line
from orchestrator.reports.markup import markdown_text

# A workflow finds its own comment by this first line. It must never change.
MARKER = "<!-- orchestrator:budget -->"
# GitHub takes 65,536 characters: no list may have more than its share.
_LIST_CHARACTERS = 9_000
_LONGEST = 600


def budget_comment(check: BudgetCheck, run: Run | None) -> str:
    return f"{MARKER}\n" + "\n\n".join(filter(None, _blocks(check, run))) + "\n"


def _blocks(check: BudgetCheck, run: Run | None) -> Iterator[str]:
    yield f"### {_lead(run)}{verdict_line(check)}"
    yield _listed([f"- {_text(violation)}" for violation in check.violations])
    if check.callouts:
        lines = [f"> - {_text(callout.message)}" for callout in check.callouts]
        yield f"> [!WARNING]\n> **For the reviewer**\n{_listed(lines)}"
    if run:
        spent = phrases.spend_line(run).removeprefix("Spent ")
        yield f"**This run spent:** {_text(spent)} {_text(phrases.verdict_line(run))}"
    else:
        yield "**This run spent:** no run is recorded for this commit."
    if check.base:
        growth = growth_line(check.base, check.head, simulated=check.simulated)
        yield f"**This PR adds to every run:** {_text(growth)}"
    elif check.base_ref:
        yield "**This PR adds to every run:** unknown, as the base does not load."
    yield _table([each for each in check.flows if each.base not in (None, each.head)], check)
    if check.added:
        yield "**Added scenarios**"
        yield _listed([f"- {_text(added_line(added))}" for added in check.added])
    notes = [*check.notes, *([f"The base is {check.base_ref}."] if check.base_ref else [])]
    notes += [phrases.BOT_IS_SIMULATED] if check.simulated else []
    yield "**Notes**"
    yield _listed([f"- {_text(note)}" for note in notes])
    yield "<details><summary>Every flow</summary>"
    yield _table(check.flows, check)
    yield "</details>"


def _lead(run: Run | None) -> str:
    """A green heading over a red run would be read as leave to merge."""
    if run is None or run.exit_code == ExitCode.PASSED:
        return ""
    return "A gate failed. " if run.verdict == "failed" else "The run has no verdict. "


def _table(flows: Sequence[FlowChange], check: BudgetCheck) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    rows = [line(row("total", check.base, check.head))]
    rows += [line(row(each.flow, each.base, each.head)) for each in flows]
    return _listed([line(COLUMNS), "|---|--:|--:|--:|--:|", *rows])


def _listed(lines: Sequence[str]) -> str:
    room = _LIST_CHARACTERS
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return "\n".join((*lines[:count], "", f"And {len(lines) - count} more: see `--json`."))
    return "\n".join(lines)


def _text(text: str) -> str:
    text = " ".join(text.split())
    return markdown_text(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")
