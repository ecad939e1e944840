"""Follows `measure --trials` on the terminal."""

from orchestrator.api.sampling import SampleListener
from orchestrator.cli.watching import Watcher
from orchestrator.events import AttemptFinished, Event, Notice
from orchestrator.history.flakiness import Side
from orchestrator.plans import Plan
from orchestrator.reports.measure_screen import show_price
from orchestrator.reports.phrases import STATUS_WORDS


class SampleWatcher(Watcher, SampleListener):
    _side: Side = "head"

    def planned(self, plan: Plan) -> None:
        show_price(self.screen, plan)
        self.screen.line()

    def turning_to(self, side: Side) -> None:
        self._side = side

    def event(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.screen.paragraph(event.message, colour="yellow")
        elif isinstance(event, AttemptFinished):
            result = event.attempt.result
            lead = f"  {self._side}  {STATUS_WORDS[result.status]:<8}"
            self.screen.paragraph(next(iter(result.failures), ""), lead)
