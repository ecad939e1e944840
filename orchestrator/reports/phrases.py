"""The sentences that every kind of report says the same way."""

from collections.abc import Sequence
from decimal import Decimal

from orchestrator.outcome import Result, Run
from orchestrator.plans import Plan, Tier
from orchestrator.reports.text import counted
from orchestrator.spend import dollars

STATUS_WORDS = {"passed": "PASS", "failed": "FAIL", "errored": "ERROR", "not_run": "NOT RUN"}
SIMULATED = "simulated: a stand-in model answers, and nobody is billed"
_WORST_FIRST = ("failed", "errored", "not_run", "passed")


def about(usd: Decimal | None) -> str:
    return dollars(usd) if not usd else f"~{dollars(usd)}"


def plan_line(plan: Plan) -> str:
    attempts = "one attempt" if plan.iterations == 1 else f"{plan.iterations} iterations"
    price = f"{about(plan.estimate_usd)} (high {dollars(plan.high_usd)})"
    if plan.probed_usd is not None:
        price = f"{about(plan.probed_usd)} after reuse, {price} without"
    cap = f"cap {dollars(plan.cap_usd)}{'' if plan.cap_is_hard else ' (not hard)'}"
    shard = f"Shard {plan.shard.index} of {plan.shard.count}: " if plan.shard else ""
    return (
        f"{shard}{counted(len(plan.scenarios), 'scenario')}, {attempts} each: {price}, {cap}"
        f"{', simulated' if plan.simulated else ''}."
    )


def statuses(results: Sequence[Result], tier: Tier) -> list[str]:
    """One status a scenario, the worst of its iterations. An uncovered one has none."""
    worst: dict[str, str] = {}
    for result in results:
        if result.tier == tier and not (result.swept and result.status == "not_run"):
            both = (result.status, worst.get(result.id, "passed"))
            worst[result.id] = min(both, key=_WORST_FIRST.index)
    return list(worst.values())


def verdict_line(run: Run) -> str:
    gates, observed = statuses(run.results, "gating"), statuses(run.results, "observation")
    of_gates = f"of {counted(len(gates), 'gate')}"
    open_ = [
        f"{gates.count(status)} {words}"
        for status, words in (("errored", "errored"), ("not_run", "not run"))
        if status in gates
    ]
    if run.verdict == "failed":
        failed = f"{gates.count('failed')} {of_gates} failed"
        line = f"Blocked: {', '.join([failed, *open_])}."
    elif run.verdict == "incomplete":
        why = [*run.plan.ungated]
        if open_:
            why.insert(0, f"{of_gates}, {' and '.join(open_)}")
        line = f"No verdict: {'; '.join(why) or 'nothing passed or failed'}."
    elif gates:
        line = f"Passed: {len(gates)} {of_gates}."
    else:
        line = "Passed: no gate was selected." if run.results else "Passed: nothing to run."
    if run.plan.corpus_gates is not None and not run.plan.nothing_to_test:
        checked = gates.count("passed") + gates.count("failed")
        line += f" {checked} of {counted(run.plan.corpus_gates, 'gate')} checked."
    reds = [
        f"{observed.count(status)} of {len(observed)} observed {words}"
        for status, words in (("failed", "failed"), ("errored", "errored"), ("not_run", "not run"))
        if status in observed
    ]
    if reds:
        line += f" {', '.join(reds)} (does not block)."
    elif observed:
        line += f" {len(observed)} observed passed."
    return line


def spend_line(run: Run) -> str:
    planned = f"{about(run.plan.expected_usd)} planned"
    if run.spent_usd is None:
        line = f"Spend is unmetered ({planned})"
    else:
        line = f"Spent {dollars(run.spent_usd)} of {planned}"
    if sum(usd > 0 for usd in run.spent_by_role.values()) > 1:
        roles = (f"{role} {dollars(usd)}" for role, usd in run.spent_by_role.items() if usd)
        line += f" ({', '.join(roles)})"
    if run.reused_calls:
        line += f"; {counted(run.reused_calls, 'call')} reused, saving {dollars(run.saved_usd)}"
    if run.simulated:
        line += " (simulated)" if run.plan.simulated else " (partly simulated)"
    return f"{line}."
