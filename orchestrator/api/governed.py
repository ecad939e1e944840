"""The one way to spend: a plan, a confirmation, a lease, a journal and a guard."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from orchestrator.api.listener import Listener
from orchestrator.api.metering import Replies
from orchestrator.api.resuming import Inheritance
from orchestrator.api.rigging import open_rig, run_to_end
from orchestrator.api.workspace import Workspace
from orchestrator.errors import BadInput, Diagnostic
from orchestrator.events import AttemptFinished
from orchestrator.history import folder as files
from orchestrator.history.copies import copy_run
from orchestrator.history.home import new_run_id, now
from orchestrator.history.records import Planned, Started
from orchestrator.history.summary import summarise
from orchestrator.history.tally import Tally
from orchestrator.history.writer import RunWriter
from orchestrator.outcome import Attempt, Result, Run
from orchestrator.planning import policy
from orchestrator.planning.figures import Measurement
from orchestrator.planning.request import Request
from orchestrator.plans import Plan, Refusal
from orchestrator.running.frozen import FrozenCatalog
from orchestrator.running.rig import Rig
from orchestrator.running.unmetered import GOES_ROUND
from orchestrator.spend import dollars


@dataclass(frozen=True, slots=True)
class Undertaking:
    """A plan, and how it is to be carried out."""

    plan: Plan
    request: Request
    command: str = "run"
    needs_bot: bool = True
    inheritance: Inheritance | None = None
    output_dir: Path | None = None


class Spending:
    """What work is handed while the rig is up."""

    def __init__(self, rig: Rig, writer: RunWriter, listener: Listener) -> None:
        self.rig = rig
        self.results: list[Result] = []
        self.any_unfinished = False
        self._writer = writer
        self._listener = listener

    def room(self) -> Decimal:
        """What may still be spent, under both the cap and the allowance."""
        left = self._writer.allowance_left
        room = self.rig.guard.room
        return room if left is None else min(room, left - self._writer.tally.real_usd)

    def add(self, attempt: Attempt, measurement: Measurement | None = None) -> None:
        """Saves a result, and only then shows it."""
        self.results.append(attempt.result)
        self.any_unfinished |= attempt.unfinished
        try:
            self._writer.add_attempt(attempt, measurement)
        except OSError as error:
            self.rig.guard.fail(_cannot_save(error))
        self._listener.event(AttemptFinished(attempt))


# Returns why it stopped early, if it did.
Work = Callable[[Spending], Awaitable[str | None]]
# Adds to a run's summary before it is saved.
Annotate = Callable[[Run, Tally], Run]


def govern(
    workspace: Workspace,
    undertaking: Undertaking,
    listener: Listener,
    work: Work,
    annotate: Annotate = lambda run, tally: run,
) -> Run:
    plan = undertaking.plan
    if plan.refusal:
        return refused(plan, plan.refusal)
    sharing = workspace.sharing
    may_pay = bool(plan.real_usd) or (bool(plan.turns and plan.cap_usd) and not plan.simulated)
    if may_pay and (refusal := sharing.refusal_to_pay()):
        return refused(plan, refusal)
    plan = replace(plan, notes=(*plan.notes, *sharing.pull_before_run()))
    listener.planned(plan)
    if plan.confirm and not listener.confirm(plan):
        return refused(plan, policy.unconfirmed(plan.confirm))
    run = _on_record(workspace, replace(undertaking, plan=plan), listener, work, annotate)
    if run.run_id is None or undertaking.request.skip_upload:
        return run
    return replace(run, notes=(*run.notes, *sharing.push_after_run()))


def _on_record(
    workspace: Workspace,
    undertaking: Undertaking,
    listener: Listener,
    work: Work,
    annotate: Annotate,
) -> Run:
    plan, inheritance = undertaking.plan, undertaking.inheritance
    catalog = FrozenCatalog(workspace.project)
    settings = workspace.project.settings
    if undertaking.needs_bot and settings.catalog.has_rows and not settings.bot.setup.run:
        run_to_end(catalog.freeze())
    writer = _writer(workspace, undertaking, catalog.known_fingerprint())
    discard = True
    try:
        try:
            if refusal := writer.open(
                workspace.project.snapshot, inheritance.due if inheritance else plan
            ):
                return refused(plan, refusal)
            for attempt in inheritance.attempts if inheritance else ():
                writer.add_attempt(attempt, carried=True)
        except OSError as error:
            fix = "Free some space, or set ORCHESTRATOR_HOME to a folder that can be written."
            problem = f"spend cannot be recorded ({error.strerror}), so nothing was spent"
            raise BadInput(Diagnostic(problem, str(workspace.home.path), fix=fix)) from None
        try:
            return _carry_out(workspace, undertaking, listener, work, annotate, writer, catalog)
        finally:
            # A bot that could not even start leaves no run behind, unless it cost money.
            writer.keep_open_holds()
            discard = not writer.tally.calls and not writer.has_results
    finally:
        writer.close(discard=discard)


def refused(plan: Plan, refusal: Refusal) -> Run:
    by_role = dict(Tally().by_role)
    return Run(None, replace(plan, refusal=refusal), "refused", spent_by_role=by_role)


def _writer(workspace: Workspace, undertaking: Undertaking, catalog: str | None) -> RunWriter:
    plan, inheritance = undertaking.plan, undertaking.inheritance
    moment = now()
    started = Started(
        run_id=new_run_id(moment),
        at=moment,
        actor=workspace.actor,
        project=workspace.project_key,
        command=undertaking.command,
        commit=workspace.repository.head() if workspace.repository else None,
        bot_version=workspace.files.bot_version,
        simulated=plan.simulated,
        full_run=plan.full_run,
        corpus_turns=workspace.corpus.configured_turns,
        turn_cap=workspace.project.budget.turns.total,
        estimate_usd=(inheritance.due if inheritance else plan).expected_usd,
        shard=plan.shard,
        resumes=inheritance.run_ids if inheritance else (),
        catalog=catalog,
    )
    by_id = workspace.corpus.by_id
    ids = (*(row.id for row in plan.scenarios), *plan.swept)
    planned = Planned(
        plan, undertaking.request, {i: by_id[i].fingerprint for i in ids if i in by_id}
    )
    return RunWriter(workspace.home, workspace.project.budget, started, planned)


def _carry_out(
    workspace: Workspace,
    undertaking: Undertaking,
    listener: Listener,
    work: Work,
    annotate: Annotate,
    writer: RunWriter,
    catalog: FrozenCatalog,
) -> Run:
    plan, inheritance = undertaking.plan, undertaking.inheritance
    tally = Tally(inheritance.calls if inheritance else ())
    spending: Spending | None = None
    by_id = workspace.corpus.by_id
    ids = (*(row.id for row in plan.scenarios), *plan.swept)
    catalog_notes: list[str] = []

    async def rigged() -> str | None:
        nonlocal spending
        async with open_rig(
            workspace,
            undertaking.request,
            writer,
            listener.event,
            cap=plan.cap_usd,
            spent=tally.usd,
            needs_bot=undertaking.needs_bot,
            replies=Replies(
                writer.folder.path / files.REPLIES, inheritance.replies if inheritance else ()
            ),
            scenarios=[by_id[i] for i in ids if i in by_id],
            catalog=catalog,
        ) as rig:
            if undertaking.command == "run":
                with suppress(OSError):
                    workspace.home.set_last_run(workspace.config, writer.started.run_id)
            writer.has_results = True
            spending = Spending(rig, writer, listener)
            if catalog.fingerprint not in (None, writer.started.catalog):
                catalog_notes.append(
                    f"After setup, the catalog's fingerprint is {catalog.fingerprint}."
                )
            stopped = await work(spending)
            if altered := await catalog.alteration():
                catalog_notes.append(altered)
            return stopped

    listener.starting(plan)
    interrupted = False
    try:
        stopped = run_to_end(rigged())
    except KeyboardInterrupt:
        stopped, interrupted = "Interrupted.", True
    writer.keep_open_holds()
    tally.absorb(writer.tally)
    carried = [attempt.result for attempt in inheritance.attempts] if inheritance else []
    results = [*carried, *(spending.results if spending else ())]
    unmetered = bool(spending and spending.rig.watch.saw_nothing)
    run = summarise(writer.started, plan, results, tally, stopped=stopped, unmetered=unmetered)
    cut_short = bool(spending and (spending.rig.guard.fatal or spending.any_unfinished))
    at_limit = bool(spending and spending.rig.guard.stopped and not spending.rig.guard.fatal)
    run = replace(
        run,
        interrupted=interrupted,
        resumable=interrupted or (cut_short and not at_limit),
        completed_at=now().isoformat(),
    )
    run = annotate(replace(run, notes=(*catalog_notes, *_money_notes(run))), tally)
    try:
        writer.finish(run, resumable=bool(stopped or (spending and spending.any_unfinished)))
        if undertaking.output_dir:
            copy_run(writer.folder, undertaking.output_dir)
    except OSError as error:
        run = replace(run, notes=(*run.notes, _cannot_save(error)))
    return run


def _money_notes(run: Run) -> tuple[str, ...]:
    phrases = {
        "estimated": "is the hold kept for calls that were cut short; the bill may be lower",
        "reported": "was reported by the bot, not metered, so the cap was not hard",
        "assumed": "is assumed from bot.usd_per_turn, not metered",
    }
    notes = [
        f"{dollars(usd)} of the spend {phrases[basis]}."
        for basis, usd in run.spent_by_basis.items()
        if usd and basis in phrases
    ]
    if "assumed" in run.spent_by_basis and run.spent_by_role["bot"] > run.spent_by_basis["assumed"]:
        notes.append(
            "The gateway metered this bot too, on top of bot.usd_per_turn. Drop that key if "
            "all of its calls pass the gateway."
        )
    if run.spent_usd is None and GOES_ROUND not in (run.stopped or ""):
        notes.append(f"No call from the bot passed the gateway. {GOES_ROUND}")
    return tuple(notes)


def _cannot_save(error: OSError) -> str:
    return f"The run's folder could not be written ({error.strerror})."
