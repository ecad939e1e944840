"""The questions that our own commands ask the index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.errors import BadInput, Diagnostic, did_you_mean
from orchestrator.history.flakiness import Mark
from orchestrator.history.index import Index
from orchestrator.history.trends import (
    Cell,
    DaySpend,
    FlowTrend,
    PastRun,
    ScenarioTrend,
    Score,
    ScoreTrend,
    Trends,
)
from orchestrator.planning.select import find_id
from orchestrator.spend import ZERO

_POINTS = 30  # of one scenario's strip or scores
_OURS = "project = $project AND simulated = $simulated"
_COUNTS = ", ".join(
    f"count(*) FILTER (status = '{status}') AS {status}"
    for status in ("passed", "failed", "errored")
)


@dataclass(frozen=True, slots=True)
class Records:
    """One project's part of the index: its simulated runs, or its real ones."""

    index: Index
    project: str
    simulated: bool

    def rows(self, query: str, **values: Any) -> list[tuple[Any, ...]]:
        given = {"project": self.project, "simulated": self.simulated, **values}
        used = {name: value for name, value in given.items() if f"${name}" in query}
        return self.index.execute(query, used).fetchall()


def marks_of(records: Records, scenario_id: str) -> list[Mark]:
    query = f"""
        SELECT run_id, status = 'passed', reused, bot_version, fingerprint, left(git_commit, 7),
            command = 'measure'
        FROM attempts WHERE {_OURS} AND scenario = $id AND status IN ('passed', 'failed')
        ORDER BY run_id, iteration"""
    return [Mark(*row) for row in records.rows(query, id=scenario_id)]


def temperatures(
    records: Records, scenario_id: str, bot_version: str
) -> list[tuple[str, float | None]]:
    """What the gateway saw the bot ask for, in its latest run on this version, or else on any."""
    query = f"""
        SELECT DISTINCT model, temperature FROM (
            FROM calls WHERE {_OURS} AND scenario = $id AND role = 'bot' AND basis = 'metered'
            QUALIFY rank() OVER (ORDER BY bot_version = $version DESC, run_id DESC) = 1
        ) ORDER BY ALL"""
    return records.rows(query, id=scenario_id, version=bot_version)


def trends(
    records: Records, now: datetime, days: int, flows: Sequence[str], names: Sequence[str]
) -> Trends:
    """With flows or scenario names, of their union alone."""
    since = (now - timedelta(days=days)).astimezone(UTC).replace(tzinfo=None)
    ids = _resolve(records, flows, names)
    view = _View(records, since, list(flows), ids)
    spend = view.rows(
        "SELECT started_at::DATE, actor, sum(usd) FROM paid GROUP BY ALL ORDER BY ALL"
    )
    [(older, other)] = view.rows("""
        SELECT count(*) FILTER (simulated = $simulated AND started_at < $since),
            count(*) FILTER (simulated != $simulated)
        FROM runs WHERE project = $project""")
    return Trends(
        simulated=records.simulated,
        days=days,
        spent_usd=sum((usd for _, _, usd in spend), ZERO),
        runs=tuple(_runs(view)),
        spend=tuple(DaySpend(*row) for row in spend),
        flows=tuple(_flows(view)),
        scenarios=tuple(_scenarios(view)),
        scores=tuple(_scores(view)),
        older_runs=older,
        other_runs=other,
    )


@dataclass(frozen=True, slots=True)
class _View:
    """The rows in the window that match the filter, under short names."""

    records: Records
    since: datetime
    flows: list[str]
    ids: list[str]

    @property
    def filtered(self) -> bool:
        return bool(self.flows or self.ids)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        chosen = f"{_OURS} AND started_at >= $since"
        if self.filtered:
            chosen += " AND (flow IN $flows::VARCHAR[] OR scenario IN $ids::VARCHAR[])"
        # A sample that `measure` bought is money, but no run of the scenario: it may be the base's.
        names = f"""WITH
            paid AS (FROM calls WHERE {chosen} AND usd > 0),
            tried AS (FROM attempts WHERE {chosen} AND status != 'not_run'),
            ran AS (FROM tried WHERE command != 'measure'),
            scored AS (FROM scores WHERE {chosen} AND command != 'measure')"""
        return self.records.rows(names + query, since=self.since, flows=self.flows, ids=self.ids)


def _resolve(records: Records, flows: Sequence[str], names: Sequence[str]) -> list[str]:
    known = records.rows(
        "SELECT DISTINCT scenario, name, flow FROM attempts WHERE project = $project"
    )
    known_flows = {flow for _, _, flow in known}
    for flow in flows:
        if flow not in known_flows:
            problem = f"no run has had a flow {flow!r}"
            raise BadInput(Diagnostic(problem, fix=did_you_mean(flow, known_flows)))
    try:
        return [find_id(((i, name) for i, name, _ in known), wanted) for wanted in names]
    except BadInput as error:
        raise BadInput(*error.diagnostics, "Only scenarios that have run have a history.") from None


def _runs(view: _View) -> Iterator[PastRun]:
    spent = "simulated_usd" if view.records.simulated else "real_usd"
    for run_id, started_at, *rest in view.rows(f"""
        SELECT run_id, started_at, command, actor, git_commit, state, verdict, stopped,
            estimate_usd, {spent}, saved_usd, corpus_turns, turn_cap,
            coalesce(passed, 0), coalesce(failed, 0), coalesce(errored, 0)
        FROM runs {"" if view.filtered else "LEFT"} JOIN (
            SELECT run_id, {_COUNTS} FROM tried GROUP BY ALL
        ) USING (run_id)
        WHERE {_OURS} AND started_at >= $since ORDER BY run_id"""):
        yield PastRun(run_id, started_at.replace(tzinfo=UTC), *rest)


def _flows(view: _View) -> Iterator[FlowTrend]:
    for flow, passed, failed, errored, usd in view.rows(f"""
        SELECT flow, {_COUNTS}, coalesce(sum(usd), 0) AS spent
        FROM (SELECT flow, status FROM ran UNION ALL BY NAME SELECT flow, usd FROM paid)
        GROUP BY flow ORDER BY spent DESC, flow"""):
        yield FlowTrend(flow, passed, failed, errored, _rate(passed, failed), usd)


def _scenarios(view: _View) -> Iterator[ScenarioTrend]:
    strips = defaultdict(list)
    for scenario_id, *cell in view.rows(f"""
        SELECT scenario, run_id, worst, replayed, coalesce(spent, 0) FROM (
            SELECT scenario, run_id, bool_and(reused) AS replayed,
                arg_min(status, list_position(['failed', 'errored', 'passed'], status)) AS worst
            FROM ran GROUP BY ALL
        ) LEFT JOIN (
            SELECT scenario, run_id, sum(usd) AS spent FROM paid GROUP BY ALL
        ) USING (scenario, run_id)
        QUALIFY row_number() OVER (PARTITION BY scenario ORDER BY run_id DESC) <= {_POINTS}
        ORDER BY run_id"""):
        strips[scenario_id].append(Cell(*cell))
    for i, flow, kind, tier, passed, failed, errored, usd in view.rows(f"""
        SELECT * REPLACE (coalesce(spent, 0) AS spent) FROM (
            SELECT scenario, any_value(flow), arg_max(kind, run_id), arg_max(tier, run_id),
                {_COUNTS}
            FROM ran GROUP BY scenario
        ) LEFT JOIN (SELECT scenario, sum(usd) AS spent FROM paid GROUP BY ALL) USING (scenario)
        ORDER BY scenario"""):
        rate, strip = _rate(passed, failed), tuple(strips[i])
        yield ScenarioTrend(i, flow, kind, tier, passed, failed, errored, rate, usd, strip)


def _scores(view: _View) -> Iterator[ScoreTrend]:
    series = defaultdict(list)
    for *key, run_id, score in view.rows("""
        SELECT flow, scenario, metric, kind = 'simulated' AS customer, run_id, avg(score)
        FROM scored GROUP BY flow, metric, customer, run_id, ROLLUP (scenario)
        ORDER BY flow, scenario NULLS FIRST, metric, customer, run_id"""):
        series[tuple(key)].append(Score(run_id, round(score, 4)))
    for (flow, scenario_id, metric, customer), points in series.items():
        yield ScoreTrend(flow, scenario_id, metric, customer, tuple(points[-_POINTS:]))


def _rate(passed: int, failed: int) -> float | None:
    return passed / (passed + failed) if passed + failed else None
