"""Shards and Dask change where a run happens, and nothing about what it finds or costs."""

from decimal import Decimal

import pytest

from tests.support.paid import statuses
from tests.support.provider import Answer
from tests.support.scaling import heard

CAP = Decimal("0.07")


@pytest.fixture
def dear(shop):
    """Its replies cost several times the estimate, so that a plan under CAP meets the cap."""
    shop.provider.answer = lambda request: Answer(f"You said: {request.said}", output=1000)
    return shop


@pytest.fixture
def run(dear, monkeypatch, tmp_path):
    """A run on a machine with no history, and what the provider billed for it."""

    def billed(machine, **options):
        monkeypatch.setenv("ORCHESTRATOR_HOME", str(tmp_path / machine))
        before = dear.provider.bill
        made = dear.run(all=True, yes=True, **options)
        assert made.spent_usd == dear.provider.bill - before
        return made

    return billed


def findings(run):
    results = {r.id: (r.status, r.spent_usd, r.failures) for r in run.results}
    return run.verdict, run.spent_usd, run.spent_by_role, run.spent_by_basis, results


def test_dask_equals_local(dear, run, cluster):
    local = run("local", parallel=4)
    before = len(heard(dear))
    spread = run("dask", parallel=4, executor="dask", scheduler=cluster)
    assert set(statuses(local).values()) == {"passed", "failed", "errored"}
    assert findings(spread) == findings(local)
    assert ["OF_THE_WORKER" in note["env"] for note in heard(dear)[before:]] == [True] * before


def test_dask_equals_local_under_a_cap(run, cluster):
    local = run("local", max_usd=CAP, parallel=1)
    spread = run("dask", max_usd=CAP, parallel=1, executor="dask", scheduler=cluster)
    assert {"passed", "not_run"} <= set(statuses(local).values())
    assert findings(spread) == findings(local)
    assert spread.verdict == "incomplete" and spread.spent_usd <= CAP


def test_the_cap_is_one_for_all_workers(run, cluster):
    capped = run("dask", max_usd=CAP, parallel=8, executor="dask", scheduler=cluster)
    assert capped.verdict == "incomplete" and CAP / 2 < capped.spent_usd <= CAP


def merged(dear, run, tmp_path, **options):
    parts = [
        run(f"ci{n}", shard=f"{n}/2", output_dir=tmp_path / "shards" / str(n), **options)
        for n in (1, 2)
    ]
    assert all(part.spent_usd for part in parts)
    whole = dear.cli("report", tmp_path / "shards", "--json").json
    assert whole["spent_usd"] == float(sum(part.spent_usd for part in parts))
    return whole


def test_merged_shards_equal_local(dear, run, tmp_path):
    local, whole = run("local", max_usd="0.30"), merged(dear, run, tmp_path, max_usd="0.30")
    assert (whole["verdict"], whole["spent_usd"]) == (local.verdict, float(local.spent_usd))
    assert whole["plan"]["cap_usd"] == float(local.plan.cap_usd)
    assert sorted((r["id"], r["status"], r["spent_usd"]) for r in whole["results"]) == sorted(
        (r.id, r.status, float(r.spent_usd)) for r in local.results
    )


def test_shards_keep_to_one_cap_between_them(dear, run, tmp_path):
    """Each stops at its own share, so which scenarios miss out may differ from a local run."""
    local, whole = run("local", max_usd=CAP), merged(dear, run, tmp_path, max_usd=CAP)
    assert whole["verdict"] == local.verdict == "incomplete"
    assert whole["spent_usd"] <= whole["plan"]["cap_usd"] == float(CAP)
    assert sorted(r["id"] for r in whole["results"]) == sorted(r.id for r in local.results)
    assert {r["status"] for r in whole["results"] if r["tier"] == "gating"} == {"passed", "not_run"}
