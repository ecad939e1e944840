"""The projects in tests/released, which earlier commits ran."""

import json
import shutil

from tests.support.project import CHECKOUT

SAMPLES = CHECKOUT / "tests" / "released"


def restore(name, folder):
    """Copies a sample's project and state into `folder`. Returns its run folders, oldest first."""
    shutil.copytree(SAMPLES / name / "project", folder.root, dirs_exist_ok=True)
    shutil.copytree(SAMPLES / name / "home", folder.root / ".orchestrator")
    return sorted((folder.root / ".orchestrator" / "runs").iterdir())


def replies_in(run_folder):
    """What the bot said, by scenario."""
    traces = map(json.loads, (run_folder / "traces.jsonl").read_bytes().splitlines())
    return {trace["id"]: [turn["reply"]["text"] for turn in trace["turns"]] for trace in traces}
