"""A budget check in words, the same on the terminal and in a comment."""

from decimal import Decimal

from orchestrator.planning.comparison import Added, BudgetCheck
from orchestrator.planning.totals import Totals
from orchestrator.reports.phrases import about
from orchestrator.reports.text import counted
from orchestrator.spend import dollars

COLUMNS = ("flow", "scenarios", "turns", "full run", "smoke")


def verdict_line(check: BudgetCheck) -> str:
    cap = "" if check.cap is None else f" of {check.cap}"
    size = f"{counted(check.head.scenarios, 'scenario')}, {check.head.turns}{cap} turns"
    if check.violations:
        return f"Budget check failed: {size}."
    kinds = {callout.kind for callout in check.callouts}
    raised = [word for word in ("cap", "ceiling") if f"{word}_raised" in kinds]
    how = f", with a raised {' and '.join(raised)}" if raised else ""
    return f"Within budget{how}: {size}."


def growth_line(base: Totals, head: Totals, *, simulated: bool) -> str:
    turns = head.turns - base.turns
    if not turns and (base.full_usd, base.smoke_usd) == (head.full_usd, head.smoke_usd):
        return "no turns." if head.full_usd is None else "nothing."
    full, smoke = _change(base.full_usd, head.full_usd), _change(base.smoke_usd, head.smoke_usd)
    return (
        f"{turns:+} {'turn' if abs(turns) == 1 else 'turns'}; {full} a full run and {smoke} a "
        f"smoke run ({'estimated, simulated' if simulated else 'estimated'})."
    )


def row(name: str, base: Totals | None, head: Totals) -> tuple[str, ...]:
    """Each cell is the head's figure, after the base's where they differ."""

    def cells(totals: Totals) -> tuple[str, ...]:
        usd = about(totals.full_usd), about(totals.smoke_usd)
        return str(totals.scenarios), str(totals.turns), *usd

    pairs = zip(cells(base or head), cells(head), strict=True)
    return name, *(new if old == new else f"{old} to {new}" for old, new in pairs)


def added_line(added: Added) -> str:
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
