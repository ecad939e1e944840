import json
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from orchestrator.api.public import run_with
from orchestrator.engine.listener import Listener
from orchestrator.history.state_dir import StateDir
from tests.support.history import attempted, held, write_run
from tests.support.history import paid as settled
from tests.support.paid import MODEL, numbered, scenario
from tests.support.project import Folder
from tests.support.provider import Answer
from tests.support.waiting import until


@pytest.fixture
def shop(paid):
    """Each call costs $0.10, as estimated."""
    paid.provider.prices["gpt-4.1"] = (0, 0, 0, 100)
    paid.provider.answer = lambda request: Answer(request.said, output=1000)
    paid.configure({"estimate": {"reply_tokens": 1000}})
    paid.flow("a", *numbered(2, smoke=True))
    paid.flow("b", scenario("other"))
    return paid


def limit(shop, usd=None, **more):
    shop.budget(usd, prices={MODEL: {"input": 0, "output": 100}}, **more)


def age(shop, days):
    """Moves the last run's end into the past."""
    journal = shop.run_folder() / "journal.jsonl"
    *lines, last = journal.read_text().splitlines()
    end = {**json.loads(last), "at": (datetime.now(UTC) - timedelta(days=days)).isoformat()}
    journal.write_text("\n".join([*lines, json.dumps(end), ""]))


@pytest.mark.parametrize(("window", "days"), [("day", 1), ("week", 7)])
def test_reasonable_runs_add_up_until_the_window_rolls_on(shop, window, days):
    limit(shop, {window: 0.35})
    assert shop.run(flow="a").verdict == "passed"
    refusal = shop.run(flow="a", fresh=True, yes=True).plan.refusal
    assert refusal.rule == window
    assert "--" not in refusal.message
    age(shop, days - 0.1)
    assert shop.plan(flow="a").refusal
    age(shop, days + 0.1)
    assert shop.run(flow="a", fresh=True).verdict == "passed"


def test_a_run_that_costs_more_than_planned_stops_at_the_allowance(shop):
    limit(shop, {"week": 0.35})
    shop.configure({"estimate": {"reply_tokens": 10}})
    shop.flow("a", *numbered(8))
    run = shop.run(flow="a")
    assert (run.exit_code, shop.provider.bill) == (4, Decimal("0.3"))


def test_a_full_run_counts_however_it_was_selected_and_smoke_never_does(shop):
    limit(shop, full_runs_per_week=1)
    assert shop.run(flow=["a", "b"]).verdict == "passed"
    assert shop.run(all=True, yes=True, fresh=True).plan.refusal.rule == "full_runs_per_week"
    (shop.root / "scenarios/b.yaml").unlink()
    assert shop.run(smoke=True, fresh=True).verdict == "passed"


def test_doctor_and_what_usd_change_pays_for_are_no_full_runs(shop):
    limit(shop, {"change": 1}, full_runs_per_week=0)
    shop.configure({"repeatable": True}, shared_paths=["bot.py"])
    shop.commit()
    shop.write("bot.py", shop.read("bot.py") + "# edited\n")
    run = shop.run(affected=True)
    assert (run.verdict, run.plan.turns) == ("passed", 3)
    assert shop.plan(all=True, fresh=True).refusal.rule == "full_runs_per_week"
    (shop.root / "scenarios/a.yaml").unlink()
    assert shop.cli("doctor").code == 0


def test_worktrees_share_the_allowance_but_not_the_last_run(shop, tmp_path):
    limit(shop, {"week": 0.35})
    shop.commit()
    shop.git("worktree", "add", tmp_path / "other")
    other = Folder(tmp_path / "other")
    shop.run(flow="a")
    assert other.cli("run", "--flow", "a", "--fresh").code == 3
    assert other.cli("show").code == 2
    assert shop.git("status", "--porcelain") == ""


def test_eight_processes_stay_within_one_allowance(shop):
    limit(shop, {"week": 0.75})
    shop.provider.answer = lambda request: Answer(request.said, output=1000, delay=0.3)
    runs = [shop.start("run", "--flow", "a", "--fresh") for _ in range(8)]
    errors = [run.communicate()[1] for run in runs]
    codes = [run.returncode for run in runs]
    assert set(codes) <= {0, 3, 4} and 0 in codes, errors
    assert shop.provider.bill <= Decimal("0.75")
    assert shop.week_spent() == float(shop.provider.bill)


def test_a_live_run_holds_its_lease_and_a_dead_one_only_what_it_sent(shop):
    limit(shop, {"week": 0.45})
    gate = threading.Event()
    shop.provider.script(Answer(output=1000, gate=gate))
    run = shop.start("run", "--flow", "a", "--parallel", "1")
    until(lambda: shop.provider.requests)
    assert shop.plan(flow="a").refusal.rule == "week"
    run.kill()
    run.communicate()
    gate.set()
    assert shop.plan(flow="a").refusal is None
    assert shop.week_spent() == 0.1


def test_status_breaks_the_week_down(shop, monkeypatch):
    limit(shop, {"week": 1, "production_week": 0.15})
    for actor, flow in (("agent", "a"), ("ci", "b")):
        monkeypatch.setenv("ORCHESTRATOR_ACTOR", actor)
        shop.run(flow=flow)
    status = shop.cli("budget", "status", "--json").json
    assert (status["week_spent_usd"], status["week_left_usd"]) == (0.3, 0.7)
    assert status["by_actor"] == {"agent": 0.2, "ci": 0.1}
    assert status["by_flow"] == {"a": 0.2, "b": 0.1}
    assert status["by_role"]["bot"] == sum(status["by_day"].values()) == 0.3
    assert "tests cost 2.00 times that" in shop.cli("budget", "status").text


def test_spend_outlives_git_clean_another_home_and_prune(shop, tmp_path):
    limit(shop, {"week": 0.35})
    shop.commit()
    shop.run(flow="a")
    before = shop.cli("budget", "status", "--json").json
    assert before["week_spent_usd"] == 0.2
    assert shop.cli("history", "prune", "--days", "0").code == 0
    moved = {"ORCHESTRATOR_HOME": str(tmp_path / "moved")}
    assert shop.cli("run", "--flow", "a", env=moved).code == 3
    shop.git("clean", "-fdx")
    assert shop.cli("budget", "status", "--json").json == before
    assert shop.cli("run", "--flow", "b", env=moved).code == 0
    assert shop.run(flow="b").plan.refusal.rule == "week"
    assert shop.week_spent() == float(shop.provider.bill) == 0.3


@pytest.mark.parametrize("linked", [False, True], ids=["main", "worktree"])
def test_spend_still_counts_when_git_cannot_be_asked(shop, tmp_path, linked):
    limit(shop, {"week": 0.35})
    shop.commit()
    shop.run(flow="a")
    shop.git("clean", "-fdx")
    root = tmp_path / "linked" if linked else shop.root
    if linked:
        shop.git("worktree", "add", str(root))
    asked = ("run", "--flow", "a", "--json", "--config", str(root / "orchestrator.yaml"))
    plan = shop.cli(*asked, env={"PATH": str(tmp_path / "nothing")}).json["plan"]
    assert plan["refusal"]["rule"] == "week"
    assert "git is not on PATH" in plan["notes"][0]


def test_run_folders_that_the_record_lacks_are_taken_in_once(shop):
    limit(shop, {"week": 1}, full_runs_per_week=1)
    shop.commit()
    home = StateDir(shop.root / ".orchestrator")
    write_run(home, settled("0.2"), attempted(), full_run=True, corpus_turns=1)
    write_run(home, settled("0.1"), held("0.05"), finished=False)
    write_run(home, settled("3", simulated=True))
    write_run(home, settled("3"), days_ago=8)
    assert shop.week_spent() == shop.week_spent() == 0.35
    shop.git("clean", "-fdx")
    assert shop.week_spent() == 0.35
    assert shop.plan(all=True).refusal.rule == "full_runs_per_week"


def test_without_git_another_home_still_counts_the_usual_one(shop, tmp_path):
    limit(shop, {"week": 0.35})
    shop.run(flow="a")
    assert shop.cli("run", "--flow", "a", env={"ORCHESTRATOR_HOME": str(tmp_path / "h")}).code == 3


def test_a_run_that_is_cleaned_away_keeps_its_lease_and_once_killed_its_spend(shop):
    limit(shop, {"week": 0.45})
    shop.commit()
    gate = threading.Event()
    shop.provider.script(Answer(output=1000, gate=gate))
    run = shop.start("run", "--flow", "a", "--parallel", "1")
    until(lambda: shop.provider.requests)
    shop.git("clean", "-fdx")
    assert shop.plan(flow="a").refusal.rule == "week"
    run.kill()
    run.communicate()
    gate.set()
    assert shop.week_spent() == shop.week_spent() == 0.1


def test_a_run_goes_on_and_says_so_where_the_record_cannot_be_written(shop):
    limit(shop, {"week": 0.35})
    shop.commit()
    shop.write(".git/orchestrator", "in the way")
    run = shop.run(flow="a")
    assert run.verdict == "passed" and "spend record" in run.notes[0]
    assert shop.week_spent() == 0.2


@pytest.mark.parametrize("elsewhere", [False, True])
def test_of_two_resumes_that_are_checked_at_once_one_goes_on(shop, tmp_path, elsewhere):
    limit(shop)
    shop.flow("a", scenario("red", expect={"contains": "no"}), *numbered(2))
    shop.commit()
    stopped = shop.run(flow="a", fail_fast=True, parallel=1)
    home = {"ORCHESTRATOR_HOME": str(tmp_path / "other")} if elsewhere else {}

    class Overtaken(Listener):
        def planned(self, plan):
            assert shop.spawn("run", "--resume", shop.run_folder(), env=home).code == 1

    with pytest.raises(ValueError, match="has been resumed already"):
        run_with(Overtaken(), {"config": shop.root}, stopped.run_id)
    assert shop.week_spent() == float(shop.provider.bill) == 0.3


def test_a_stopped_full_run_is_not_resumed_past_the_weeks_full_runs(shop):
    limit(shop, full_runs_per_week=1)
    shop.flow("a", scenario("red", expect={"contains": "no"}), *numbered(2))
    options = {"all": True, "yes": True, "fresh": True, "fail_fast": True, "parallel": 1}
    first, second = shop.run(**options), shop.run(**options)
    assert shop.run(resume=first.run_id).verdict == "failed"
    assert shop.run(resume=second.run_id).plan.refusal.rule == "full_runs_per_week"


@pytest.mark.parametrize("killed", [False, True])
def test_a_journal_that_lost_its_tail_does_not_outweigh_the_whole_record(shop, killed):
    limit(shop, {"week": 1})
    shop.commit()
    shop.provider.answer = lambda request: Answer(request.said, output=100)
    shop.run(flow="a", parallel=1)
    journal = shop.run_folder() / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    if killed:  # the record is then a second journal, with no end
        (copy,) = (shop.root / ".git/orchestrator").rglob("journal.jsonl")
        copy.write_text("".join(lines[:-1]))
    last_hold = max(n for n, line in enumerate(lines) if json.loads(line)["event"] == "held")
    journal.write_text("".join(lines[: last_hold + 1]))
    assert shop.week_spent() == 0.02
    shop.git("clean", "-fdx")
    assert shop.week_spent() == 0.02
