"""Plans for spending that runs no scenario. The rules are those of a run."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from orchestrator.api.planning import allowance_phrase, current_standing
from orchestrator.api.workspace import Workspace
from orchestrator.money.prices import Unpriced
from orchestrator.planning import policy
from orchestrator.planning.forecast import Estimate, high_figure
from orchestrator.plans import Plan, Refusal


def plan_errand(
    workspace: Workspace,
    what: str,
    estimate: Callable[[], Estimate],
    max_usd: Decimal | None,
    *,
    simulated: bool,
    advice: str = "",
) -> Plan:
    """`what` is the subject of a sentence, such as "one turn"."""
    budget = workspace.project.budget
    limit = policy.ceiling(budget, max_usd)
    plan = Plan(cap_usd=limit.usd, simulated=simulated)
    try:
        cost = estimate()
    except Unpriced as error:
        return replace(
            plan, estimate_usd=None, high_usd=None, refusal=Refusal("unpriced", str(error))
        )
    workspace.sharing.pull_before_run()
    standing = current_standing(workspace)
    refusal = policy.over_ceiling(cost.usd, limit, what, advice) or policy.over_allowance(
        budget, standing, cost.real_usd, full_run=False, advice=advice
    )
    return replace(
        plan,
        estimate_usd=cost.usd,
        high_usd=high_figure([cost]),
        real_usd=cost.real_usd,
        refusal=refusal,
        confirm=None if refusal else policy.needs_a_yes(budget, cost.usd),
        allowance=allowance_phrase(workspace, standing),
    )
