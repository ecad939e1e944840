import json
import os
import subprocess
import sys

import pytest

from tests.support.scaling import equip
from tests.support.waiting import until


@pytest.fixture
def shop(paid):
    return equip(paid)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The address of a scheduler with two workers, started as a user would start them."""
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OF_THE_WORKER": "1"}
    environment["CO_API_KEY"] = "a-key-of-the-worker"
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]

    def start(module, *args):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *common, *args]
        with (folder / "log").open("ab") as log:
            return subprocess.Popen(
                [*command, "--scheduler-file", file], cwd=folder, env=environment, stderr=log
            )

    processes = [start("dask_scheduler", "--port", "0")]
    try:
        processes += [start("dask_worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        until(lambda: (folder / "log").read_text().count("Registered to:") == 2)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()
