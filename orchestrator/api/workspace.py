"""A project with everything around it: corpus, git, state and prices, each read once.

History is imported where it is read, since `budget check` reads none.
"""

import getpass
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.sources import ProjectFiles
from orchestrator.bots.describe import BotFacts, describe_bot
from orchestrator.config.project import Project
from orchestrator.corpus.loading import load
from orchestrator.corpus.scenario import Corpus
from orchestrator.gateway.providers import providers_of
from orchestrator.history.lockfile import BudgetLock, read_lock
from orchestrator.money.prices import PriceBook
from orchestrator.paths import relative_name
from orchestrator.planning.estimate import Estimator
from orchestrator.planning.figures import Measurement
from orchestrator.repository import Repository

if TYPE_CHECKING:
    from orchestrator.api.sharing import Sharing
    from orchestrator.history.digest import Past
    from orchestrator.history.home import Home


class Site:
    """Where a project is. Enough to read its runs, even while its scenarios do not load."""

    def __init__(self, config: Path) -> None:
        self.config = config
        self.root = config.parent

    @cached_property
    def repository(self) -> Repository | None:
        return Repository.around(self.root)

    @cached_property
    def home(self) -> "Home":
        from orchestrator.history.home import Home

        return Home.of(self.root, self.repository)

    @cached_property
    def project_key(self) -> str:
        """Tells two projects of one repository apart, and is the same in every clone."""
        return relative_name(self.root.resolve(), self.repository.top) if self.repository else "."

    @cached_property
    def actor(self) -> str:
        if named := os.environ.get("ORCHESTRATOR_ACTOR"):
            return named
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            return "ci"
        if self.repository and (user := self.repository.user()):
            return user
        with suppress(OSError, KeyError):
            return getpass.getuser()
        return "unknown"


class Workspace(Site):
    def __init__(self, project: Project, corpus: Corpus, *, mock_tools: bool = False) -> None:
        super().__init__(project.file)
        self.project = project
        self.corpus = corpus
        self._mock_tools = mock_tools

    @classmethod
    def open(
        cls, config: Path | None, paths: Sequence[Path] = (), *, mock_tools: bool = False
    ) -> "Workspace":
        return cls(*load(config, paths), mock_tools=mock_tools)

    @cached_property
    def bot(self) -> BotFacts:
        return describe_bot(self.project, self._mock_tools)

    @cached_property
    def files(self) -> ProjectFiles:
        return ProjectFiles(self.project, self.corpus, self.bot, self.repository)

    @cached_property
    def prices(self) -> PriceBook:
        urls = {name: p.base_url for name, p in providers_of(self.project).items() if p.base_url}
        return PriceBook(self.project.budget.prices, urls)

    @cached_property
    def sharing(self) -> "Sharing":
        from orchestrator.api.sharing import Sharing

        return Sharing(self.project, self.home)

    @property
    def can_run_for_free(self) -> bool:
        """Whether the bot may be run on recordings, unasked, at no cost."""
        return self.project.settings.bot.repeatable and not self.may_pay_unseen

    @cached_property
    def may_pay_unseen(self) -> bool:
        """It is configured so, or its last run was unmetered and none has ever been metered."""
        from orchestrator.history.folder import RunFolder

        if not self.bot.metered:
            return self.bot.usd_per_turn != 0
        last = self.home.last_run(self.config) if self.project.settings.bot.model else None
        end = RunFolder(self.home.runs / last).finished() if last else None
        return bool(end and end.unmetered) and not any(
            m.opening for m in self.measurements.values()
        )

    @cached_property
    def lock(self) -> BudgetLock:
        return read_lock(self.root)

    @property
    def locked(self) -> Mapping[str, Measurement]:
        return self.lock.table(simulated=self.project.simulated)

    @cached_property
    def pasts(self) -> Mapping[str, "Past"]:
        from orchestrator.history.digest import read_pasts

        return read_pasts(self.home, self.project_key, simulated=self.project.simulated)

    @cached_property
    def measurements(self) -> Mapping[str, Measurement]:
        """History first, then budget.lock."""
        seen = {i: m for i, past in self.pasts.items() if (m := past.measurement)}
        return {**self.locked, **seen}

    @cached_property
    def estimator(self) -> Estimator:
        return self.estimator_from(self.measurements)

    def estimator_from(self, measurements: Mapping[str, Measurement]) -> Estimator:
        prompts = self.files.prompts
        return Estimator(self.project, self.corpus, self.bot, prompts, measurements, self.prices)
