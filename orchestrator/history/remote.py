"""One history for a team. Every remote file is written once, so nothing can conflict."""

import queue
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from orchestrator.config.history import HistorySettings
from orchestrator.gateway.recordings import store as recordings
from orchestrator.history.archives import pack, unpack
from orchestrator.history.folder import JOURNAL
from orchestrator.history.home import Home, id_prefix, now
from orchestrator.history.stores import Store, open_store, without_secrets
from orchestrator.serial import fingerprint, write_whole

_RUN = re.compile(r"(\d{8}-\d{9}-[0-9a-f]+)\.zip")
_RECORDING = re.compile(r"([0-9a-f]{64})-(\d{8}-\d{9})\.json")
_PATIENCE = 20.0
_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Transfer:
    runs: int = 0
    recordings: int = 0
    problems: tuple[str, ...] = ()


class Remote:
    def __init__(self, settings: HistorySettings, root: Path, home: Home) -> None:
        self._address = settings.remote or ""
        self._settings = settings
        self._root = root
        self._home = home
        self._mark = home.path / "pulled" / fingerprint(self._address)

    @property
    def name(self) -> str:
        return without_secrets(self._address)

    @property
    def last_pull(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self._mark.read_text(encoding="ascii"))
        except (OSError, ValueError):
            return None

    def pull(self, *, runs_since: datetime | None, recordings_since: datetime) -> Transfer:
        return self._transfer(
            lambda store, ids: self._pull(store, ids, runs_since, recordings_since),
            # A misspelt folder would otherwise be a fresh allowance.
            may_create=not self._settings.required,
        )

    def push(self, *, recordings_since: datetime) -> Transfer:
        return self._transfer(
            lambda store, ids: self._push(store, ids, recordings_since), may_create=True
        )

    def _transfer(
        self, work: Callable[[Store, set[str]], Transfer], *, may_create: bool
    ) -> Transfer:
        try:
            return work(*self._connect(may_create and self.last_pull is None))
        except Exception as error:  # each of fsspec's backends has exceptions of its own
            return Transfer(problems=(_describe(error),))

    def _connect(self, may_create: bool) -> tuple[Store, set[str]]:
        """The store and its runs. Some clients would retry a dead host for minutes."""
        if "${" in self._address:
            raise ValueError("it names a variable that is not set")
        answers: queue.SimpleQueue[tuple[Store, set[str]] | Exception] = queue.SimpleQueue()

        def connect() -> None:
            try:
                store = open_store(self._address, self._root, may_create=may_create)
                answers.put((store, {m[1] for m in map(_RUN.fullmatch, store.names("runs")) if m}))
            except Exception as error:
                answers.put(error)

        threading.Thread(target=connect, daemon=True).start()
        try:
            answer = answers.get(timeout=_PATIENCE)
        except queue.Empty:
            raise TimeoutError(f"no answer within {_PATIENCE:.0f} s") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _pull(
        self, store: Store, theirs: set[str], since: datetime | None, recordings_since: datetime
    ) -> Transfer:
        home, moment = self._home, now()
        home.create()
        oldest = id_prefix(since) if since else ""
        wanted = [i for i in theirs.difference(home.run_ids()) if i >= oldest]
        runs, problems = _each(wanted, lambda i: unpack(store.get(f"runs/{i}.zip"), home, i))
        if not problems:
            write_whole(self._mark, moment.isoformat())

        def fetch(file: str) -> None:
            content = store.get(f"recordings/{file}")
            write_whole(home.recordings / f"{file[:64]}.json", content)

        newer = []
        if self._settings.recordings:
            newer = _newer(_their_recordings(store), self._our_recordings(), recordings_since)
        # A recording that fails to arrive is only a miss.
        return Transfer(runs, _each(newer, fetch)[0], problems)

    def _push(self, store: Store, theirs: set[str], recordings_since: datetime) -> Transfer:
        home = self._home

        def send_run(run_id: str) -> None:
            archive = pack(home.runs / run_id, transcripts=self._settings.transcripts)
            store.put(f"runs/{run_id}.zip", archive)

        def send_recording(file: str) -> None:
            store.put(f"recordings/{file}", (home.recordings / f"{file[:64]}.json").read_bytes())

        ended = [
            run_id
            for run_id in home.run_ids()
            if run_id not in theirs
            and not home.is_live(run_id)
            and (home.runs / run_id / JOURNAL).exists()
        ]
        runs, problems = _each(ended, send_run)
        newer = []
        if self._settings.recordings:
            newer = _newer(self._our_recordings(), _their_recordings(store), recordings_since)
        sent, more_problems = _each(newer, send_recording)
        return Transfer(runs, sent, (*problems, *more_problems))

    def _our_recordings(self) -> dict[str, str]:
        entries = recordings.Store(self._home.recordings).entries()
        return {entry.path.stem: id_prefix(entry.at) for entry in entries if entry.at.year > 1}


def _their_recordings(store: Store) -> dict[str, str]:
    """The newest time under each name."""
    found = filter(None, map(_RECORDING.fullmatch, sorted(store.names("recordings"))))
    return {match[1]: match[2] for match in found}


def _newer(source: dict[str, str], target: dict[str, str], since: datetime) -> list[str]:
    oldest = id_prefix(since)
    return [
        f"{name}-{at}.json" for name, at in source.items() if at > max(target.get(name, ""), oldest)
    ]


def _each(names: Iterable[str], move: Callable[[str], None]) -> tuple[int, tuple[str, ...]]:
    """How many were moved, and why the others were not. One failure does not stop the rest."""

    def problem_with(name: str) -> str | None:
        try:
            move(name)
        except Exception as error:
            return f"{name}: {_describe(error)}"
        return None

    threads = ThreadPoolExecutor(_AT_ONCE)
    try:
        outcomes = list(threads.map(problem_with, names))
    finally:
        threads.shutdown(cancel_futures=True)
    return outcomes.count(None), tuple(filter(None, outcomes))


def _describe(error: Exception) -> str:
    return without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)
