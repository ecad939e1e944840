"""The shop's repository, driven through the command line and the Python API."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import orchestrator
from benchmarks.real_model.edits import SHOP
from benchmarks.real_model.scoring import Outcome
from benchmarks.week.project import AFFECTED, paid_for
from tests.support.project import Folder


class Stopped(Exception):
    """A step could not be finished, so it gives no figure."""


@dataclass(frozen=True, slots=True)
class Model:
    """An OpenAI-compatible model. Prices are in dollars for a million tokens."""

    url: str
    name: str
    key_variable: str | None
    input_price: float
    output_price: float


class Shop(Folder):
    """Each step starts from the kept copy, so that no edit's results are known to another."""

    def __init__(self, folder: Path, model: Model) -> None:
        super().__init__(folder / "shop")
        self._kept = folder / "kept"
        self._model = model
        self._config = self.root / "orchestrator.yaml"

    def create(self) -> None:
        model = self._model
        shutil.rmtree(self.root)
        shutil.copytree(SHOP, self.root, ignore=shutil.ignore_patterns("__pycache__"))
        provider = {"base_url": model.url}
        if model.key_variable:
            provider["api_key_env"] = model.key_variable
        bot = {"python": "bot:reply", "model": f"served:{model.name}", "repeatable": True}
        bot["env"] = {"SHOP_MODEL": model.name}
        settings = {"bot": bot, "providers": {"served": provider}, "parallel": 1, "timeout": 300}
        self.write("orchestrator.yaml", settings)
        self.write(".gitignore", "__pycache__/\n")
        self.write_budget()
        self.commit("Open the shop")

    def write_budget(self, **usd: float) -> None:
        model = self._model
        price = {"input": model.input_price, "output": model.output_price}
        self.write("budget.yaml", {"usd": usd, "prices": {f"served:{model.name}": price}})

    def keep(self) -> None:
        shutil.rmtree(self._kept, ignore_errors=True)
        shutil.copytree(self.root, self._kept)

    def restore(self) -> None:
        shutil.rmtree(self.root)
        shutil.copytree(self._kept, self.root)

    def remove_gates(self, ids: list[str]) -> None:
        for path in sorted((self.root / "scenarios").iterdir()):
            gates = yaml.safe_load(path.read_bytes())
            kept = [gate for gate in gates if f"{path.stem}/{gate['name']}" not in ids]
            if kept != gates:
                self.write(f"scenarios/{path.name}", kept)

    def run(self, **options: Any) -> list[Outcome]:
        """The conversations that were paid for."""
        run = orchestrator.run(config=self._config, yes=True, **options)
        if run.plan.refusal:
            raise Stopped(run.plan.refusal.message)
        outcomes = []
        for result in run.results:
            if result.swept or result.reused:
                continue
            if result.status not in ("passed", "failed"):
                raise Stopped(run.stopped or f"{result.id}: {result.failures or result.notes}")
            passed = result.status == "passed"
            outcomes.append(Outcome(gate=result.id, passed=passed, usd=result.spent_usd))
        return outcomes

    def chosen(self) -> list[str]:
        """The gates that `--affected` would pay for, after the last commit."""
        return sorted(paid_for(orchestrator.plan(config=self._config, **AFFECTED)))

    def coverage(self, *flags: str, seconds: float | None = None) -> dict[str, Any]:
        """The command's JSON. When the time is up, it is stopped as by Ctrl-C."""
        command = [sys.executable, "-m", "orchestrator", "coverage", *flags, "--json"]
        with subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE) as process:
            try:
                printed, _ = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
                printed, _ = process.communicate()
        found = json.loads(printed or "{}")
        if "rules" not in found or found["refused"]:
            raise Stopped(f"`coverage {' '.join(flags)}` exited {process.returncode}")
        return found
