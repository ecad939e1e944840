"""The opening messages of logged conversations, answered by two sides and compared."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from orchestrator.corpus.scenario import Scenario, Script
from orchestrator.gateway.tab import Mode, Tab
from orchestrator.judges import sameness
from orchestrator.judges.answers import Ruling, Unreadable, answer_text, read_ruling
from orchestrator.outcome import Attempt
from orchestrator.reports.replayed import Answer, Comparison, Status
from orchestrator.running.consulting import Unanswered, consult
from orchestrator.running.rig import Rig
from orchestrator.running.scheduler import Job, Scheduler
from orchestrator.transcript import Reply


@dataclass(eq=False)
class Pair:
    """One opening message, and what is known of its two replies so far."""

    id: str  # as logged
    scenario: Scenario  # one message and no check
    before: Reply | None = None
    after: Reply | None = None
    outcome_is_known: bool = True  # of `before`; few logs have it
    status: Status | None = None
    reason: str = ""
    judged: bool = False

    @property
    def script(self) -> Script:
        assert isinstance(self.scenario.body, Script)
        return self.scenario.body

    def settle(self, status: Status, reason: str) -> None:
        self.status, self.reason = status, reason

    def rule(self, ruling: Ruling) -> None:
        self.settle("same" if ruling.holds else "changed", ruling.reason)

    def comparison(self, stopped: str | None) -> Comparison:
        before, after = (
            Answer(reply.text, reply.outcome) if reply else None
            for reply in (self.before, self.after)
        )
        return Comparison(
            self.id,
            f"{self.scenario.file}:{self.scenario.line}",
            self.script.steps[0].say,
            self.status or "not_run",
            self.reason if self.status else stopped or "it was not reached",
            before,
            after,
            self.judged,
        )


def still_open(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.status is None]


async def answer(
    rig: Rig,
    pairs: Sequence[Pair],
    mode: Mode,
    side: str,
    expected: Mapping[str, Decimal],
    room: Callable[[], Decimal],
) -> str | None:
    """The bot gives each pair the first reply that it lacks. Returns why it stopped, if it did."""
    by_id = {pair.scenario.id: pair for pair in still_open(pairs)}

    def finished(attempt: Attempt, tab: Tab) -> None:
        result = attempt.result
        pair = by_id[result.id]
        if result.status != "passed":
            why = "; ".join((*result.failures, *result.notes))
            pair.settle("not_run" if result.status == "not_run" else "errored", f"{side}: {why}")
        elif pair.before is None:
            pair.before = attempt.trace.turns[0].reply
        else:
            pair.after = attempt.trace.turns[0].reply
            _compare_for_free(pair)

    jobs = [Job(pair.scenario, mode, expected_usd=expected[i]) for i, pair in by_id.items()]
    scheduler = Scheduler(rig, finished, parallel=rig.project.settings.parallel, room=room)
    return await scheduler.run(jobs)


async def judge(rig: Rig, pairs: Sequence[Pair], mode: Mode) -> str | None:
    """Has the judge compare what the rules left open. Returns why it stopped, if it did."""
    seats = asyncio.Semaphore(rig.project.settings.parallel)

    async def seated(pair: Pair) -> None:
        async with seats:
            if not rig.stop_reason:
                await _ask(rig, pair, mode)

    await asyncio.gather(*(seated(pair) for pair in still_open(pairs)))
    return rig.stop_reason


def _compare_for_free(pair: Pair) -> None:
    before, after = pair.before, pair.after
    assert before and after
    if not pair.outcome_is_known and before.text.strip() == after.text.strip():
        before = pair.before = replace(before, outcome=after.outcome)
    if ruling := sameness.plain_ruling(before, after):
        pair.rule(ruling)


async def _ask(rig: Rig, pair: Pair, mode: Mode) -> None:
    assert pair.before and pair.after
    model, script = rig.cast.model("judge"), pair.script
    if model is None:
        pair.settle("not_run", f"the texts differ, which {rig.cast.absence('judge')}")
        return
    asked = sameness.question(script.steps[0].say, script.setting.history, pair.before, pair.after)
    prompt = asked.prompt(model, rig.project.settings.gateway.output_limit)
    try:
        completion = await consult(
            rig.gateway, Tab(pair.scenario.id, mode=mode), "judge", 1, prompt
        )
        pair.rule(read_ruling(answer_text(completion)))
        pair.judged = True
    except Unanswered as error:
        finding = error.finding("replay")
        pair.settle("not_run" if finding.status == "not_run" else "errored", finding.message)
    except Unreadable as error:
        pair.settle("errored", f"the judge's answer {error}")
