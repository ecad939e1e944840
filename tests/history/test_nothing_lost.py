import json
import signal
import subprocess
import threading
from decimal import Decimal

import pytest

from tests.support.paid import numbered, scenario, statuses
from tests.support.project import COMMAND
from tests.support.provider import Answer
from tests.support.waiting import until


def stop_in_flight(paid, how, *, after):
    """Stops a run while the provider holds the call that follows `after` answered ones."""
    gate = threading.Event()
    requests = paid.provider.requests
    paid.provider.answer = lambda r: Answer(r.said, gate=gate if len(requests) > after else None)
    run = paid.start("run", "--flow", "a", "--parallel", "1", "--fresh")
    until(lambda: len(requests) > after)
    run.send_signal(how)
    run.communicate()
    gate.set()
    return run.returncode


@pytest.mark.parametrize(("how", "code"), [("SIGKILL", -9), ("SIGINT", 130), ("SIGTERM", 130)])
def test_a_stopped_run_keeps_its_spend_and_results_and_can_be_finished(paid, how, code):
    paid.flow("a", *numbered(4))
    assert stop_in_flight(paid, getattr(signal, how), after=2) == code
    stopped = paid.cli("show", "--json").json
    assert [r["status"] for r in stopped["results"]] == ["passed", "passed", "not_run", "not_run"]
    assert stopped["verdict"] == "incomplete"
    assert stopped["spent_usd"] == paid.week_spent() >= paid.provider.bill
    assert stopped["spent_by_basis"]["estimated"] > 0

    before = paid.provider.bill
    run = paid.run(resume=True)
    assert (run.verdict, run.resumes) == ("passed", stopped["run_id"])
    assert [request.said[:2] for request in paid.provider.requests[3:]] == ["s2", "s3"]
    assert float(run.spent_usd - (paid.provider.bill - before)) == stopped["spent_usd"]
    assert paid.week_spent() == float(run.spent_usd)
    with pytest.raises(ValueError, match="resumed already"):
        paid.run(resume=stopped["run_id"])
    with pytest.raises(ValueError, match="nothing to resume"):
        paid.run(resume=True)


def test_a_half_finished_conversation_is_replayed_if_the_bot_is_repeatable(paid):
    paid.configure({"repeatable": True})
    paid.flow("a", scenario("one", "first", "second", "third"))
    stop_in_flight(paid, signal.SIGKILL, after=2)
    assert paid.run(resume=True).verdict == "passed"
    assert [r.said for r in paid.provider.requests] == ["first", "second", "third", "third"]


def test_otherwise_it_is_errored(paid):
    paid.flow("a", scenario("one", "first", "second"), scenario("two"))
    stop_in_flight(paid, signal.SIGKILL, after=1)
    assert statuses(paid.run(resume=True)) == {"one": "errored", "two": "passed"}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("bot.py", "Sorry.", "Oops."),
        ("system.md", "helpful", "terse"),
        ("scenarios/a.yaml", "s1 turn", "s1 other turn"),
    ],
)
def test_resuming_is_refused_after_a_change(paid, file, old, new):
    paid.provider.script(Answer(status=429, error={"error": {"code": "insufficient_quota"}}))
    paid.flow("a", *numbered(2))
    assert paid.run(flow="a", parallel=1).exit_code == 4
    paid.replace(file, old, new)
    assert paid.run(resume=True).plan.refusal.rule == "changed"
    paid.replace(file, new, old)
    assert paid.run(resume=True).verdict == "passed"


def test_the_cap_spans_both_parts(paid):
    paid.provider.answer = lambda request: Answer(request.said, output=1000)
    paid.flow("a", *numbered(8))
    first = paid.run(flow="a", max_usd=0.04)
    second = paid.run(resume=True)
    assert first.exit_code == second.exit_code == 4
    assert second.spent_usd == paid.provider.bill <= Decimal("0.04")


@pytest.mark.parametrize("given", [(0, 2), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("shard", [None, "1/1"])
def test_a_report_counts_a_run_in_three_parts_once(paid, shard, given):
    no_credit = Answer(status=429, error={"error": {"code": "insufficient_quota"}})
    paid.provider.script("s0", no_credit, "s1", no_credit)
    paid.flow("a", *numbered(3, expect={"outcome": "answer"}))
    parts = [paid.run(flow="a", parallel=1, shard=shard)]
    parts += [paid.run(resume=True), paid.run(resume=True)]
    assert [part.exit_code for part in parts] == [4, 4, 0]
    whole = paid.cli("report", *(parts[n].run_id for n in given), "--json").json
    assert (whole["verdict"], whole["spent_usd"]) == ("passed", float(paid.provider.bill))


def test_a_torn_last_line_loses_nothing(paid):
    paid.flow("a", *numbered(2))
    run = paid.run(flow="a")
    journal = paid.run_folder() / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    (paid.run_folder() / "summary.json").write_text('{"format": 1, "run')
    assert paid.week_spent() == float(run.spent_usd)
    assert [r["status"] for r in paid.cli("show", "--json").json["results"]] == ["passed"] * 2
    assert paid.run(flow="a").verdict == "passed"


@pytest.mark.parametrize("room", [100, 12_000])
def test_when_the_disk_is_full_spending_stops(paid, room):
    resource = pytest.importorskip("resource")
    paid.flow("a", *numbered(20))
    done = subprocess.run(
        [*COMMAND, "run", "--flow", "a"],
        cwd=paid.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode in (2, 4)
    assert "Traceback" not in done.stderr
    assert len(paid.provider.requests) < 20
    assert paid.week_spent() >= float(paid.provider.bill)
    assert paid.run(flow="a").verdict == "passed"


def test_a_run_folder_holds_the_record_and_can_be_copied_out(paid, tmp_path):
    paid.flow("a", *numbered(2))
    run = paid.run(flow="a", output_dir=tmp_path / "out")
    names = {"journal.jsonl", "summary.json", "results.jsonl", "traces.jsonl", "config.yaml"}
    for folder in (paid.run_folder(run.run_id), tmp_path / "out"):
        assert {path.name for path in folder.iterdir()} == names
        for file in folder.glob("*.jsonl"):
            assert {json.loads(line)["format"] for line in file.read_text().splitlines()} == {1}
        assert json.loads((folder / "summary.json").read_text())["spent_usd"] == float(
            run.spent_usd
        )


def test_a_refused_run_leaves_no_earlier_green_in_the_output_folder(paid, tmp_path):
    paid.flow("a", scenario("one"))
    paid.run(flow="a", output_dir=tmp_path / "out")
    assert paid.run(output_dir=tmp_path / "out").verdict == "refused"
    assert not list((tmp_path / "out").iterdir())


def test_the_output_folder_never_overwrites_what_is_not_a_copy(paid):
    paid.flow("a", scenario("one"))
    paid.write("config.yaml", "mine: true\n")
    with pytest.raises(ValueError, match="would overwrite"):
        paid.run(flow="a", output_dir=paid.root)
    assert (paid.read("config.yaml"), paid.provider.requests) == ("mine: true\n", [])
    paid.run(flow="a")
    with pytest.raises(ValueError, match="own folder"):
        paid.run(flow="a", output_dir=paid.run_folder())
