"""Finding a run that has been made."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.api.workspace import Site
from orchestrator.config.loading import find_config
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.history.folder import JOURNAL, SUMMARY, RunFolder
from orchestrator.history.records import Attempted
from orchestrator.outcome import Attempt, Run
from orchestrator.planning.select import find_id
from orchestrator.reports.report import attempts_of

_RUNS_SEARCHED = 200


def site_of(config: Path | None) -> Site:
    return Site(find_config(config))


def find_run(site: Site, run: str | None) -> RunFolder:
    """By id, by the start or end of an id, or by folder; by default this worktree's last."""
    home = site.home
    if run is None:
        run = home.last_run(site.config)
        if run is None or not (home.runs / run).is_dir():
            fix = "Start one with `orchestrator run --smoke`."
            raise BadInput(Diagnostic("there has been no run in this worktree", fix=fix))
    if found := folder_at(run):
        return found
    matches = [i for i in home.run_ids() if run and (i.startswith(run) or i.endswith(run))]
    if len(matches) != 1:
        problem = f"{len(matches)} runs match {run!r}" if matches else f"there is no run {run!r}"
        raise BadInput(Diagnostic(problem, fix="`orchestrator history` lists the runs."))
    return RunFolder(home.runs / matches[0])


def folder_at(path: str) -> RunFolder | None:
    try:
        holds_a_run = any(Path(path, name).is_file() for name in (SUMMARY, JOURNAL))
    except OSError:
        return None
    return RunFolder(Path(path)) if holds_a_run else None


def locate(config: Path | None, names: Sequence[str]) -> tuple[RunFolder, str | None]:
    """The run and the scenario's id that `show` is asked for: a run, a scenario, or both."""
    if len(names) > 2:
        raise BadInput(Diagnostic("too many arguments", fix="Quote a name that has spaces."))
    folder = folder_at(names[0]) if names else None
    if folder is None:
        site = site_of(config)
        if len(names) == 1 and (found := _latest_with(site, names[0])):
            return found
        if len(names) == 1 and not any(names[0] in run_id for run_id in site.home.run_ids()):
            names = ["", *names]  # no run, so it gets a scenario's "did you mean"
        folder = find_run(site, (names[0] or None) if names else None)
    if len(names) < 2:
        return folder, None
    return folder, find_id(((r.id, r.name) for r in folder.run().results), names[1])


def attempts_in(folder: RunFolder, run: Run, scenario_id: str) -> list[Attempt]:
    return attempts_of((r for r in run.results if r.id == scenario_id), folder.traces(scenario_id))


def _latest_with(site: Site, name: str) -> tuple[RunFolder, str] | None:
    """This worktree's last run if it has the scenario, else the newest one that does."""
    last = site.home.last_run(site.config)
    for run_id in filter(None, (last, *reversed(site.home.run_ids()[-_RUNS_SEARCHED:]))):
        folder = RunFolder(site.home.runs / run_id)
        started = folder.started()
        if started and started.project == site.project_key:
            made = [(a.result.id, a.result.name) for a in folder.records(Attempted)]
            if any(name in pair for pair in made):
                return folder, find_id(made, name)
    return None
