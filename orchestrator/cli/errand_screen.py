"""What `chat` and `new` show of their price and of a saved scenario."""

from orchestrator.api.drafting import Saved
from orchestrator.cli.watching import Watcher
from orchestrator.errors import ExitCode
from orchestrator.events import Event, Notice
from orchestrator.outcome import Run
from orchestrator.plans import Plan
from orchestrator.reports.phrases import about, cap_phrase, dollars_label
from orchestrator.reports.plan_screen import show_refusal
from orchestrator.reports.screen import Screen
from orchestrator.reports.text import counted
from orchestrator.spend import dollars


class ErrandWatcher(Watcher):
    def __init__(self, what: str, *, yes: bool, as_json: bool) -> None:
        super().__init__(yes=yes, as_json=as_json)
        self.plan = Plan()
        self._what = what

    def planned(self, plan: Plan) -> None:
        self.plan = plan
        label = plan.label or plan.allowance
        price = f"{self._what}: {about(plan.estimate_usd)}, {cap_phrase(plan)}"
        self.screen.paragraph(f"{price}; {label}." if label else f"{price}.", colour="bold")
        for note in plan.notes:
            self.screen.paragraph(note)

    def starting(self, plan: Plan) -> None:
        """There are no scenarios to count down."""

    def event(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.screen.paragraph(event.message, colour="yellow")

    def document(self, run: Run) -> dict[str, object]:
        """The JSON keys that `chat` and `new --vary` share."""
        return {
            "run_id": run.run_id,
            "estimate_usd": run.plan.estimate_usd,
            "cap_usd": run.plan.cap_usd,
            "spent_usd": run.spent_usd,
            "simulated": run.simulated,
            "refusal": run.plan.refusal,
            "stopped": run.stopped,
        }

    def sum_up(self, run: Run) -> ExitCode:
        if run.plan.refusal:
            show_refusal(self.screen, run.plan, run.plan.refusal)
            return ExitCode.REFUSED
        for note in run.notes:
            self.screen.paragraph(note)
        label = f" ({label})" if (label := dollars_label(run)) else ""
        spent = "Spend is unmetered" if run.spent_usd is None else f"Spent {dollars(run.spent_usd)}"
        self.screen.line(f"{spent}{label}.")
        if run.interrupted:
            return ExitCode.INTERRUPTED
        return ExitCode.NO_VERDICT if run.stopped else ExitCode.PASSED


def show_saved(screen: Screen, saved: Saved) -> None:
    screen.paragraph(f"Saved {saved.id} at {saved.file}:{saved.line}", colour="green")
    budget = ", with no cap" if saved.turn_cap is None else f" of the {saved.turn_cap:,} allowed"
    screen.paragraph(
        f"It adds {counted(saved.turns, 'turn')}: the corpus has {saved.corpus_turns:,}{budget}."
    )
    for violation in saved.violations:
        screen.paragraph(violation, colour="yellow")
    for note in saved.notes:
        screen.paragraph(note)
