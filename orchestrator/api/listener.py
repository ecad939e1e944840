"""How a front end follows a run."""

from orchestrator.events import Event
from orchestrator.plans import Plan


class Listener:
    """This one shows nothing and never prompts. A front end overrides what it needs."""

    def __init__(self, *, yes: bool = False) -> None:
        self.yes = yes

    def planned(self, plan: Plan) -> None:
        """Called before the first model call, unless the plan is refused."""

    def confirm(self, plan: Plan) -> bool:
        return self.yes

    def starting(self, plan: Plan) -> None:
        """Called once the run is sure to go ahead."""

    def event(self, event: Event) -> None:
        pass
