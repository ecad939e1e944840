"""Past runs: their trends, and a query over them. Neither spends."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.api.runs import site_of
from orchestrator.config.loading import load_project
from orchestrator.errors import BadInput
from orchestrator.history import queries
from orchestrator.history.home import now
from orchestrator.history.index import Index, consult
from orchestrator.history.sql import Answer, ask
from orchestrator.history.trends import Trends

_MOST_DAYS = 36_500


def read_trends(
    config: Path | None,
    *,
    days: int,
    flows: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    simulated: bool | None = None,
) -> Trends:
    """By default, of the kind of run that the project would make now."""
    if not 1 <= days <= _MOST_DAYS:
        raise BadInput(f"--days must be from 1 to {_MOST_DAYS}, not {days}")
    site = site_of(config)
    is_simulated = load_project(site.config).simulated if simulated is None else simulated

    def question(index: Index) -> Trends:
        records = queries.Records(index, site.project_key, is_simulated)
        return queries.trends(records, now(), days, flows, scenarios)

    return consult(site.home, question)


def run_query(config: Path | None, query: str) -> Answer:
    return consult(site_of(config).home, lambda index: ask(index, query))
