"""Follows a run on the terminal."""

from collections.abc import Callable

from orchestrator.api.listener import Listener
from orchestrator.cli.common import can_prompt, print_json, screen_for
from orchestrator.errors import ExitCode
from orchestrator.events import AttemptFinished, Event
from orchestrator.outcome import Run, Trace
from orchestrator.plans import Plan
from orchestrator.reports.live import LiveResults
from orchestrator.reports.plan_screen import show_plan, show_refusal
from orchestrator.reports.run_screen import show_run


class Watcher(Listener):
    def __init__(self, *, yes: bool, as_json: bool) -> None:
        super().__init__(yes=yes)
        self.screen = screen_for(as_json)
        self._as_json = as_json
        self._live: LiveResults | None = None
        self._reds: list[Trace] = []

    def planned(self, plan: Plan) -> None:
        show_plan(self.screen, plan)
        self.screen.line()

    def confirm(self, plan: Plan) -> bool:
        if self.yes or not can_prompt(self._as_json):
            return self.yes
        self.screen.paragraph(f"Confirm: {plan.confirm}.")
        try:
            return input("Run it? [y/N] ").strip().lower() in ("y", "yes")
        except EOFError:
            return False

    def starting(self, plan: Plan) -> None:
        self._live = LiveResults(self.screen, plan)

    def event(self, event: Event) -> None:
        if isinstance(event, AttemptFinished) and event.attempt.result.failures:
            self._reds.append(event.attempt.trace)
        if self._live:
            self._live.event(event)

    def follow(self, start: Callable[["Watcher"], Run]) -> Run:
        try:
            return start(self)
        finally:
            if self._live:
                self._live.close()

    def conclude(self, run: Run) -> ExitCode:
        if run.plan.refusal:
            show_refusal(self.screen, run.plan, run.plan.refusal)
        else:
            show_run(self.screen, run, self._reds)
        if self._as_json:
            print_json(run)
        return run.exit_code
