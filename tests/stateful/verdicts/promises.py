"""What every run must get right, judged by the oracle and by the provider's bill."""

from dataclasses import dataclass, field
from decimal import Decimal

from tests.stateful.verdicts.shop import FACTS, GATES, topic_of

MAX_AGE_DAYS = 7
RED = ("failed", "errored")


@dataclass
class Run:
    """One `run` command, with what was true when it started."""

    args: list
    trouble: str | None  # outage, kill, low_cap, unconfirmed, fork or edit_under_way
    branch: str
    bot: tuple  # the text of its inputs
    day: int
    truth: dict  # each gate's status in a full run
    cap: Decimal
    calls: list = field(default_factory=list)  # the gate and the dollars of each billed call
    was_hit: bool = False  # an outage, a kill or an edit did come before its end
    code: int | None = None
    report: dict = field(default_factory=dict)

    @property
    def bill(self):
        return sum(usd for _, usd in self.calls)

    @property
    def statuses(self):
        return {result["id"]: result["status"] for result in self.report.get("results", [])}

    @property
    def rows(self):
        plan = self.report.get("plan", {})
        return [*plan.get("scenarios", []), *plan.get("unpaid", [])]

    @property
    def required(self):
        return {row["id"] for row in self.rows if row["required"]}

    @property
    def is_mixed(self):
        """True if the bot changed under it, so that it is evidence for neither version."""
        return self.trouble == "edit_under_way" and self.was_hit

    @property
    def was_left_alone(self):
        return not self.was_hit and self.trouble not in ("low_cap", "unconfirmed", "fork")

    @property
    def is_finished(self):
        """True if it has a verdict, and the money reached every required gate."""
        is_whole = all(self.statuses.get(gate) in ("passed", *RED) for gate in self.required)
        return self.was_left_alone and self.code in (0, 1) and is_whole

    def debt(self, kind):
        return {gate["id"] if kind == "unchecked" else gate for gate in self.report["debt"][kind]}

    def truly(self, *statuses):
        return {gate for gate, status in self.truth.items() if status in statuses}


class Memory:
    """What the team has seen its runs say."""

    def __init__(self):
        self.reds = {"main": set()}  # by branch, the gates whose last result there was red
        self.results = {}  # by bot and gate, the last status and its day
        self.ever_red = set()

    def learn(self, run):
        self.ever_red |= run.truly(*RED)
        if run.is_mixed:
            return
        for gate, status in run.statuses.items():
            is_crash = status == "errored" == run.truth[gate] and not run.was_hit
            if status == "passed":
                self.reds[run.branch].discard(gate)
            elif status == "failed" or is_crash:
                self.reds[run.branch].add(gate)
            if status in ("passed", "failed"):
                self.results[run.bot, gate] = status, run.day

    def known(self, run, status):
        """The gates seen to have that status on the run's bot, lately enough to count."""
        gates = set()
        for gate in GATES:
            seen, day = self.results.get((run.bot, gate), (None, 0))
            if seen == status and run.day - day < MAX_AGE_DAYS:
                gates.add(gate)
        return gates


def check_results(run):
    """No result, and no gate that is counted as checked, differs from the oracle."""
    if run.is_mixed:
        assert run.code == 4, "a run whose bot changed under it gave a verdict"
        return
    for gate, status in run.statuses.items():
        if status in ("passed", "failed") or (status == "errored" and run.was_left_alone):
            assert status == run.truth[gate], f"{gate} {status}, but it truly {run.truth[gate]}"
    assert run.code != 1 or run.truly(*RED), "exit 1, but every gate passes"
    if run.report.get("debt"):
        false_reds = run.debt("failing") - run.truly(*RED)
        assert not false_reds, f"counted as failed: {false_reds}"
        false_greens = run.truly(*RED) - run.debt("failing") - run.debt("unchecked")
        assert not false_greens, f"counted as passed: {false_greens}"


def check_verdict(run, memory):
    """Exit 0 hides no red that was seen, and no edit that plainly breaks a gate."""
    if run.was_left_alone and (failed := memory.known(run, "failed")):
        assert run.code == 1, f"exit {run.code}, but these have failed on this bot: {failed}"
    if run.was_left_alone and not run.truly("errored"):
        has_progress = any(run.statuses.get(gate) == "passed" for gate in run.required)
        assert run.code in (0, 1) or (run.code == 4 and has_progress), "no verdict and no progress"
    if run.code != 0:
        return
    passed = memory.known(run, "passed")
    forgotten = memory.reds[run.branch] - passed
    assert not forgotten, f"exit 0, but these were red on this branch: {forgotten}"
    assert run.required <= passed, f"exit 0, but these are required: {run.required - passed}"
    # Only an edit that names a topic, or breaks them all, breaks every gate of that topic.
    # So whichever gate ranks best for it would fail.
    broken = set(FACTS) - {topic_of(gate) for gate in run.truly("passed")}
    assert not broken, f"exit 0, but an edit broke every gate on {broken}"
    assert len(passed) >= 3, f"exit 0, but only these have a result that counts: {passed}"


def check_cover(run):
    """`--cover` says what a full run would."""
    assert run.code != 0 or not run.truly(*RED), f"--cover missed {run.truly(*RED)}"
    if not run.was_left_alone:
        return
    assert run.debt("unchecked") <= run.truly("errored"), f"--cover left {run.debt('unchecked')}"
    assert run.truly("failed") <= run.debt("failing"), "--cover missed a failure"
    if not run.truly("errored"):
        assert run.code == (1 if run.truly("failed") else 0), f"--cover exited {run.code}"


def check_repeat(run, repeat):
    assert not repeat.calls, f"a repeat paid for {[gate for gate, _ in repeat.calls]}"
    assert repeat.code == run.code, f"a repeat exited {repeat.code}, after {run.code}"


def check_limits(run, memory, limits, parallel):
    """The cap is never passed, and the other limits only by the calls under way."""

    def less_those_under_way(calls):
        return sum(usd for _, usd in calls[:-parallel])

    assert run.bill <= run.cap, f"${run.bill} passed the cap"
    if run.trouble == "fork" or run.code == 3:
        assert not run.calls, "a run that may not pay did"
    if "--yes" not in run.args:
        assert less_those_under_way(run.calls) <= limits["confirm_above"], "passed confirm_above"
    if "--affected" in run.args and "--cover" not in run.args:
        # A gate that is or was red may be paid for beside `usd.change`.
        beside = memory.ever_red & run.required
        within = [call for call in run.calls if call[0] not in beside]
        assert less_those_under_way(within) <= limits["change"], "passed usd.change"
    if "spent_usd" in run.report and not run.was_hit:
        spent = Decimal(str(run.report["spent_usd"]))
        assert abs(spent - run.bill) < Decimal("1e-6"), f"spent ${spent}, billed ${run.bill}"
