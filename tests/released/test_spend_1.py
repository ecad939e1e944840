"""The state of the first release that kept a spend record. Never regenerate these files.

A loopback provider answered `doctor` and `run --all --yes`. After `budget update` and an edit
of the prompt, it answered `run --affected` and a draft of one scenario from the app.
"""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

import pytest

from orchestrator.features.budget import status
from orchestrator.history.journal import Record
from orchestrator.history.recent_results import read_history
from orchestrator.history.run_folder import RunFolder
from orchestrator.history.state_dir import StateDir

STORED = Path(__file__).parent / "spend-1"
DOCTOR, FULL, AFFECTED, DRAFT = RUNS = sorted((STORED / "home" / "runs").iterdir())
BILL = 0.001544  # by the provider's own count
# It is a part of each recording's key. Nothing is sent there: the tests only plan and replay.
PROVIDER = "http://127.0.0.1:41305/v1"


def summary_of(run):
    return json.loads((run / "summary.json").read_text(encoding="utf-8"))


@pytest.fixture
def project(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", PROVIDER)
    monkeypatch.setenv("SHOP_NAME", "the shop")
    shutil.copytree(STORED / "project", folder.root, dirs_exist_ok=True)
    folder.commit()
    shutil.copytree(STORED / "home", folder.root / ".orchestrator")
    shutil.copytree(STORED / "spend-record", folder.root / ".git" / "orchestrator")
    return folder


@pytest.mark.parametrize("run", RUNS, ids=["doctor", "full", "affected", "draft"])
def test_each_run_opens_whole(project, run):
    shown, summary = project.cli("show", run.name, "--json").json, summary_of(run)
    for key in ("run_id", "verdict", "spent_usd", "calls", "debt"):
        assert shown[key] == summary[key]
    for now, then in zip(shown["results"], summary["results"], strict=True):
        assert then.items() <= now.items()
    # A line that cannot be read is skipped in silence, so they are counted.
    journal, traces = ((run / f"{name}.jsonl").read_bytes() for name in ("journal", "traces"))
    assert len(list(RunFolder(run).records(*get_args(Record)))) == journal.count(b"\n")
    assert len(list(RunFolder(run).traces())) == traces.count(b"\n")


def test_the_tools_that_the_gateway_saw(project):
    said = project.cli("show", FULL.name, "tracks an order").text
    assert 'lookup_order({"id": "A17"})' in said
    state_dir = StateDir(project.root / ".orchestrator")
    assert read_history(state_dir, ".", simulated=False).offered_tools == {"lookup_order", "refund"}


@pytest.mark.parametrize("lost", [None, ".orchestrator", ".git/orchestrator"])
def test_the_allowance_counts_the_spend_once(project, monkeypatch, lost):
    next_day = datetime.fromisoformat(summary_of(DRAFT)["completed_at"]) + timedelta(days=1)
    monkeypatch.setattr(status, "now", lambda: next_day)
    if lost:
        shutil.rmtree(project.root / lost)
    week = project.cli("budget", "status", "--json").json
    assert (week["week_spent_usd"], week["by_actor"]) == (BILL, {"sample": BILL})


def test_what_doctor_measured_scales_first_estimates(project):
    (project.root / "budget.lock").unlink()
    for run in (FULL, AFFECTED):
        shutil.rmtree(project.run_folder(run.name))
    assert "3 scaled from what `doctor` measured" in project.cli("plan", "--all").text


def test_the_recordings_answer_for_nothing(project):
    run = project.cli("run", "--all", "--recorded-only", "--json").json
    assert [(r["status"], r["reused"]) for r in run["results"]] == [("passed", True)] * 3
    assert run["spent_usd"] == 0


def test_a_stored_plan_has_its_price_after_reuse_as_its_only_one(project):
    stored = json.loads((AFFECTED / "summary.json").read_bytes())["plan"]
    shown = project.cli("show", AFFECTED.name, "--json").json["plan"]
    assert (shown["estimate_usd"], "probed_usd" in shown) == (stored["probed_usd"], False)
    assert shown["change"]["scenarios"] == stored["change"]["scenarios"]
