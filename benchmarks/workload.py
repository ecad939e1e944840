"""The same conversations for us and for each peer, with every run checked by the provider."""

import json
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from benchmarks.timing import Timing, timed
from orchestrator.recordings.store import RecordingStore
from tests.support.project import CHECKOUT, Folder
from tests.support.provider import Answer, Provider

ORCHESTRATOR = Path(sys.executable).with_name("orchestrator")
CONTENDERS = Path(__file__).with_name("contenders")
VOCABULARIES = CHECKOUT / ".cache/tiktoken"
# Each is the name of a package, and of its environment under .cache/peers.
PEERS = {"deepeval": "deepeval", "pydantic_evals": "pydantic-evals"}
NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "ERROR_REPORTING": "0",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}
BOTS = {
    "chat": {"chat": {"system": "prompt.md"}, "repeatable": True},
    "python": {"python": "sdk_bot:reply", "interpreter": sys.executable},
}
# Without --yes, a run also projects its bill before each paid call.
CONSENTS = {"--yes": ("--yes",), "no --yes": ()}
KEY = "sk-for-the-loopback-provider"


def interpreter_of(peer: str) -> Path:
    python = CHECKOUT / ".cache/peers" / PEERS[peer] / "bin/python"
    if not python.exists():
        sys.exit(f"{PEERS[peer]} is not installed. Run `make bench BENCH=peers`.")
    return python


def state_in(folder: Path) -> dict[str, str]:
    """Our home and our cache. In a new folder they hold the vocabularies and nothing else."""
    cache = folder / "tiktoken"
    if not cache.exists():
        shutil.copytree(VOCABULARIES, cache, ignore=shutil.ignore_patterns("*.counts"))
    return {
        "ORCHESTRATOR_HOME": str(folder / "home"),
        "TIKTOKEN_CACHE_DIR": str(cache),
        "ORCHESTRATOR_OFFLINE": "1",
    }


@dataclass(frozen=True)
class Workload:
    folder: Folder
    provider: Provider
    conversations: int
    turns: int
    parallel: int

    def on_peer(self, peer: str) -> Timing:
        script = CONTENDERS / f"on_{peer}.py"
        command = [interpreter_of(peer), script, "cases.json", str(self.parallel)]
        return self._checked(command, {**NO_TELEMETRY, "OPENAI_BASE_URL": self.provider.openai_url})

    def on_ours(self, bot: str, flags: tuple[str, ...] = ("--yes",)) -> Timing:
        """From an empty home, so that every call is held, sent and stored."""
        command = [ORCHESTRATOR, "run", "--flow", "orders", "--config", f"{bot}.yaml", *flags]
        with tempfile.TemporaryDirectory() as state:
            timing = self._checked(command, state_in(Path(state)))
            (summary,) = Path(state).glob("home/runs/*/summary.json")
            spent = json.loads(summary.read_bytes())["spent_usd"]
            recordings = len(RecordingStore(Path(state, "home/recordings")).entries())
        assert math.isclose(spent, self.provider.bill), (spent, self.provider.bill)
        assert recordings == len(self.provider.requests), recordings
        return timing

    def _checked(self, command: list[Any], env: dict[str, str]) -> Timing:
        provider = self.provider
        provider.requests.clear()
        provider.bill, provider.most_at_once = Decimal(0), 0
        passed = f"Passed: {self.conversations:,} of"
        timing = timed(command, self.folder.root, {**env, "OPENAI_API_KEY": KEY}, passed)
        assert len(provider.requests) == self.conversations * self.turns, len(provider.requests)
        assert provider.most_at_once <= self.parallel, provider.most_at_once
        return timing


@contextmanager
def open_workload(
    conversations: int, turns: int = 1, latency: float = 0, parallel: int = 16
) -> Iterator[Workload]:
    """The provider is served from this process, which otherwise only waits."""
    provider = Provider(lambda request: Answer(f"You said: {request.said}", delay=latency), KEY)
    with tempfile.TemporaryDirectory() as root, provider:
        folder = Folder(root)
        cases = [_case(number, turns) for number in range(conversations)]
        folder.write("cases.json", json.dumps(cases))
        folder.write("scenarios/orders.yaml", cases)
        folder.write("prompt.md", "You answer questions about orders.")
        folder.write("sdk_bot.py", (CONTENDERS / "sdk_bot.py").read_bytes())
        folder.write("budget.yaml", {"usd": {"run": 50, "week": 100}})
        for name, bot in BOTS.items():
            settings = {
                "bot": {**bot, "model": "openai:gpt-4.1-mini"},
                "providers": {"openai": {"base_url": provider.openai_url}},
                "parallel": parallel,
            }
            folder.write(f"{name}.yaml", settings)
        folder.commit()
        yield Workload(folder, provider, conversations, turns, parallel)


def _case(number: int, turns: int) -> dict[str, Any]:
    messages = [f"Where is parcel {turn + 1} of order {number}?" for turn in range(turns)]
    expect = {"contains": f"You said: {messages[-1]}"}
    return {"name": f"order {number}", "messages": messages, "expect": expect}
