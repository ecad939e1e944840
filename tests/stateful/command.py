"""A command in a process of its own, forked from one that has done the imports."""

import json
import multiprocessing
import os
import signal
import sys
from datetime import timedelta

import time_machine

from tests.support.project import Finished

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["pytest", "genai_prices.data", "orchestrator.cli.app", "orchestrator.engine.scenarios"]
)


class Command:
    """Its name is also its API key and its actor, which ties it to its calls and its journal."""

    def __init__(self, name, args, project, logs, *, home=None, cap=None, typed="", days_ahead=0):
        self.name, self.args, self.home, self.cap = name, args, home, cap
        self._actor = f"actor {name[-4:]}"  # its name is its key, which no journal may hold
        self.calls = []  # as the provider saw them
        self.was_signalled = False
        self.run_id, self.resumes = None, []
        self.verdicts = {}  # those in its journal, by scenario
        self._streams = [logs / f"{name}.{stream}" for stream in ("in", "out", "err")]
        for path, text in zip(self._streams, (typed, "", ""), strict=True):
            path.write_text(text)
        env = {**os.environ, "OPENAI_API_KEY": name, "ORCHESTRATOR_ACTOR": self._actor}
        if home:
            env["ORCHESTRATOR_HOME"] = str(home)
        arguments = (args, project, env, self._streams, days_ahead)
        self.process = PROCESSES.Process(target=_main, args=arguments)
        self.process.start()

    def __repr__(self):
        return f"{self.name} ({' '.join(self.args)})"

    @property
    def bill(self):
        return sum(call.usd for call in self.calls)

    @property
    def did_work(self):
        return bool(self.calls or self.verdicts)

    def send(self, number):
        if self.process.is_alive():
            self.was_signalled = True
            os.kill(self.process.pid, number)

    def finished(self):
        return Finished(self.process.exitcode, *(path.read_text() for path in self._streams[1:]))

    def read_journal(self, journal):
        """Takes its run's id and verdicts from the journal, if that is its own."""
        try:
            lines = journal.read_text().split("\n")[:-1]
        except FileNotFoundError:
            return
        if not lines or (started := json.loads(lines[0])).get("actor") != self._actor:
            return
        self.run_id, self.resumes = started["run_id"], started["resumes"]
        for record in map(json.loads, lines):
            if record["event"] == "attempted" and not record["unfinished"]:
                self.verdicts[record["result"]["name"]] = record["result"]["status"]


def _main(args, project, env, streams, days_ahead):
    from orchestrator.cli.app import main

    os.chdir(project)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.stdin = os.fdopen(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["orchestrator", *args]
    with time_machine.travel(timedelta(days=days_ahead)):
        main()
