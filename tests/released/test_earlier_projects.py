"""Projects that the commit in each folder's name ran, on a stand-in. Never regenerate them.

stopped: `run --fresh`, with Ctrl-C during the last of its five calls.
bisect: a green run, three commits, a red run and `bisect`.
masked: one run of a bot with a masked clock, a UUID and ids of its own.
"""

import json
import shutil

import pytest

from orchestrator.recordings.recording import Recording
from orchestrator.recordings.store import RecordingStore
from tests.support.released import SAMPLES, restore

STOPPED = ["stopped-c344740", "stopped-1561581"]
MASKED = "masked-c344740"
OLD_FILES = sorted((SAMPLES / MASKED / "home" / "recordings").glob("*.json"))


def replayed(folder, flow="desk"):
    run = folder.cli("run", "--flow", flow, "--recorded-only", "--json").json
    return [result["status"] for result in run["results"]]


@pytest.mark.parametrize("sample", [*STOPPED, "bisect-1561581", MASKED])
def test_each_run_is_shown_and_reported(folder, sample):
    for run in restore(sample, folder):
        summary = json.loads((run / "summary.json").read_bytes())
        shown = folder.cli("show", run.name, "--json").json
        for key in ("run_id", "verdict", "spent_usd", "calls"):
            assert shown[key] == summary[key]
        for now, then in zip(shown["results"], summary["results"], strict=True):
            assert then.items() <= now.items()
        folder.cli("report", run.name, "--html", f"{run.name}.html")
        assert all(each["name"] in folder.read(f"{run.name}.html") for each in summary["results"])


@pytest.mark.parametrize("sample", STOPPED)
def test_a_stopped_run_resumes_on_its_replies_and_then_repeats_for_nothing(folder, sample):
    (stopped,) = restore(sample, folder)
    done = folder.cli("run", "--resume", stopped.name, "--json")
    assert done.code == 0, done.text
    traces = (folder.run_folder(done.json["run_id"]) / "traces.jsonl").read_bytes().splitlines()
    calls = json.loads(traces[-1])["calls"]
    # It is a fresh run, so no recording may answer. The third request holds a tool call's id.
    assert [call["reused"] for call in calls] == [True, True, True, False]
    assert replayed(folder, "orders") == ["passed", "passed"]


def test_the_recordings_of_a_bisect_answer_for_both_versions_of_the_bot(folder):
    restore("bisect-1561581", folder)
    assert replayed(folder, "orders") == ["failed", "failed"]
    folder.write("prompt.md", "You answer questions about orders.\n")
    assert replayed(folder, "orders") == ["passed", "passed"]


def test_single_files_move_into_a_pack_and_a_damaged_one_is_dropped(folder):
    restore(MASKED, folder)
    recordings = folder.root / ".orchestrator" / "recordings"
    (recordings / f"{'0' * 64}.json").write_bytes(b"\xff\x00")
    (recordings / "notes.json").write_text("not ours")
    assert replayed(folder) == ["passed"] * 4
    assert [file.name for file in recordings.rglob("*.json")] == ["notes.json"]


def test_a_miss_is_compared_with_the_migrated_request(folder):
    restore(MASKED, folder)
    folder.replace("bot.py", "It is ", "Now it is ")
    run = folder.cli("run", "--flow", "desk", "--recorded-only", "--json").json
    assert all("never recorded" not in result["notes"][0] for result in run["results"])
    assert 'became "Now it is <masked>."' in run["results"][-1]["notes"][0]


def test_old_recordings_that_an_earlier_release_pulled_into_a_pack(folder):
    shutil.copytree(SAMPLES / MASKED / "project", folder.root, dirs_exist_ok=True)
    store = RecordingStore(folder.root / ".orchestrator" / "recordings")
    for file in OLD_FILES:
        store.write(file.stem, Recording.of(json.loads(file.read_bytes())))
    # Only a scenario's index file gives the order of calls that differ in nothing but an id.
    assert replayed(folder) == ["passed", "not_run", "not_run", "passed"]


def test_old_recordings_arrive_from_a_remote_once(folder, tmp_path):
    shutil.copytree(SAMPLES / "format-1" / "project", folder.root, dirs_exist_ok=True)
    remote = tmp_path / "remote"
    (remote / "recordings").mkdir(parents=True)
    for file in (SAMPLES / "format-1" / "home" / "recordings").glob("*.json"):
        shutil.copy(file, remote / "recordings" / f"{file.stem}-20261225-110449000.json")
    history = json.dumps({"remote": str(remote), "recordings": True})
    folder.write("orchestrator.yaml", f"{folder.read('orchestrator.yaml')}history: {history}\n")
    pulls = [folder.cli("history", "pull", "--json").json["recordings"] for _ in range(2)]
    assert pulls == [4, 0]
    assert replayed(folder, "orders") == ["passed", "failed"]
