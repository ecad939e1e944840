"""Whose call is it? The log of one attempt's model calls, and how a call finds its log.

A bot process holds a `ClientToken`, which serves the `CallLog` of each attempt that the process is
working on. A call that arrives with the token gets an `Attribution`, through which the gateway
writes to those logs. When the attempt is over, the engine reads its `CallRecord`.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestrator.core.hunks import Hunk
from orchestrator.core.reuse import CacheMiss, ReuseMode
from orchestrator.core.usage import Call, Role
from orchestrator.gateway.credentials import Credentials
from orchestrator.gateway.leaks import Transcript
from orchestrator.gateway.tool_calls import ToolLog
from orchestrator.gateway.transport import ModelRequest
from orchestrator.providers.reply import ModelReply
from orchestrator.recordings.lookup import Query
from orchestrator.recordings.recording import Recording
from orchestrator.recordings.supplied import Supplied

# cap: no money left. unrecorded: a miss under RECORDED_ONLY. forbidden: a call under FORBIDDEN.
# cut: the reply met an output limit that we set. provider: an outage or a rejected request.
# fatal: nothing later can work either (bad key, no quota, no price, no way to record spend).
# change: usd.change has no money left for this conversation, and the run goes on.
# leak: the request held another conversation's messages.
FaultKind = Literal["cap", "change", "unrecorded", "forbidden", "cut", "provider", "fatal", "leak"]

# What calls that one reply can answer have in common: the request's key, and its occurrence.
Slot = tuple[str, int]

# Adds the proxy to an environment: see `Proxy.environment`.
Proxied = Callable[[Mapping[str, str], str, bool], dict[str, str]]

# When a call could be for any of several attempts, it may do only what all of them allow.
_STRICTEST_FIRST = (
    ReuseMode.FORBIDDEN,
    ReuseMode.RECORDED_ONLY,
    ReuseMode.SAMPLE,
    ReuseMode.FRESH,
    ReuseMode.REUSE,
)


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a model call got no usable reply. One of the bot's leaves its attempt no verdict."""

    kind: FaultKind
    message: str
    role: Role = "bot"  # who made the call; `Attribution.add_fault` sets it
    lasting: bool = False  # the same request would always fail, so the bot has to change


class CallFailed(Exception):
    """A model call got no usable reply."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


@dataclass(frozen=True, slots=True)
class CallRecord:
    """What one attempt's model calls came to: a frozen copy of its `CallLog`."""

    scenario: str
    iteration: int
    turn: int
    calls: tuple[Call, ...]
    shared_calls: tuple[Call, ...]
    faults: tuple[Fault, ...]
    notes: tuple[str, ...]
    cache_miss: CacheMiss | None
    timed_out: bool
    offered_tools: tuple[str, ...] = ()
    bot_requests: tuple[ModelRequest, ...] = ()
    paid_edits: tuple[tuple[str, Hunk], ...] = ()  # a request's key, and why it had no recording

    @property
    def bot_faults(self) -> Sequence[Fault]:
        return [fault for fault in self.faults if fault.role == "bot"]


@dataclass(slots=True)
class SentRequests:
    """The requests that one conversation has sent, as its recordings need to know them."""

    counts: Counter[str] = field(default_factory=Counter)  # by request key
    keys: dict[str, str] = field(default_factory=dict)  # by position, such as "bot 2.1"
    # It got a reply that was not kept, so no replay would reach its later requests.
    diverged: bool = False
    # Other scenarios' replies that it got, each with the query that found it.
    borrowed: list[tuple[Recording, Query]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ReplayedCalls:
    """What an attempt on recordings leaves for a run to store. One with a miss leaves only that."""

    calls: tuple[Call, ...] = ()
    shared_calls: tuple[Call, ...] = ()
    keys: Mapping[str, str] = field(default_factory=dict)  # as in `SentRequests`
    borrowed: tuple[tuple[Recording, Query], ...] = ()
    masks_used: frozenset[str] = frozenset()
    offered_tools: frozenset[str] = frozenset()
    cache_miss: CacheMiss | None = None


@dataclass(frozen=True, slots=True)
class Dropped:
    """The bot went on without a model's reply, and no other call explains why."""

    turn: int
    is_replayed: bool = False  # a recording made it wait as long as it had waited then


@dataclass(slots=True)
class ReplyOrder:
    """Which of one conversation's replies have been sent, so that a replay keeps their order."""

    # Each is set once the bot has that whole reply.
    answered: dict[Slot, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    held_back: int = 0  # recorded replies that are waiting for one that overtook them
    released_at: float = float("-inf")  # when the last of those was sent


@dataclass(slots=True)
class _WaitTimer:
    """Measures the time during which at least one call is waiting."""

    _total: float = 0.0
    _waiters: int = 0
    _since: float = 0.0

    @property
    def seconds(self) -> float:
        return self._total + (time.monotonic() - self._since if self._waiters else 0.0)

    def add(self, seconds: float) -> None:
        self._total += seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self._waiters:
            self._since = time.monotonic()
        self._waiters += 1
        try:
            yield
        finally:
            self._waiters -= 1
            if not self._waiters:
                self._total += time.monotonic() - self._since


@dataclass(slots=True)
class _LogState:
    """The part of a `CallLog` that changes. Only this module touches it."""

    turn: int = 0
    calls: list[Call] = field(default_factory=list)
    shared_calls: list[Call] = field(default_factory=list)
    bot_requests: list[ModelRequest] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cache_miss: CacheMiss | None = None
    paid_edits: dict[str, Hunk] = field(default_factory=dict)
    timed_out: bool = False
    supplied: Supplied = field(default_factory=Supplied)
    first_replay: Callable[[], CacheMiss] | None = None  # describes the first reused call
    has_other_date: bool = False
    received: list[Callable[[], ModelReply]] = field(default_factory=list)  # in this turn
    dropped: dict[object, Dropped] = field(default_factory=dict)  # by the call, or the turn
    sent_requests: SentRequests = field(default_factory=SentRequests)
    reply_order: ReplyOrder = field(default_factory=ReplyOrder)
    wait_timer: _WaitTimer = field(default_factory=_WaitTimer)
    transcript: Transcript = field(default_factory=Transcript)


@dataclass(frozen=True, eq=False)
class CallLog:
    """The model calls of one attempt, while it runs. Its properties return copies."""

    scenario: str
    iteration: int = 0
    mode: ReuseMode = ReuseMode.REUSE
    priority: int = 0  # when money is short, the lowest goes first
    # The keys of the latest reply for which an HTTP bot's paths found nothing, and what did come.
    unmatched: dict[str, str] = field(default_factory=dict, init=False)
    tools: ToolLog = field(default_factory=ToolLog, init=False)
    _state: _LogState = field(default_factory=_LogState, init=False)

    @property
    def turn(self) -> int:
        """The bot's current turn, from 1. It is 0 before the first."""
        return self._state.turn

    @property
    def calls(self) -> Sequence[Call]:
        """The calls that are charged to this attempt."""
        return list(self._state.calls)

    @property
    def shared_calls(self) -> Sequence[Call]:
        """Calls from a shared server, which may be this attempt's or another's."""
        return list(self._state.shared_calls)

    @property
    def faults(self) -> Sequence[Fault]:
        """The faults of every role: the bot's, the judge's and the simulated customer's."""
        return list(self._state.faults)

    @property
    def bot_faults(self) -> Sequence[Fault]:
        return [fault for fault in self._state.faults if fault.role == "bot"]

    @property
    def notes(self) -> Sequence[str]:
        """Remarks for the result. They change no verdict."""
        return list(self._state.notes)

    @property
    def cache_miss(self) -> CacheMiss | None:
        """The first request that had no recording and was not allowed to be paid for."""
        return self._state.cache_miss

    @property
    def timed_out(self) -> bool:
        """Whether a turn ran past `timeout`."""
        return self._state.timed_out

    @property
    def waited(self) -> float:
        """Seconds on the guard or in back-off, which count as neither time-out nor latency."""
        return self._state.wait_timer.seconds

    @property
    def has_other_date(self) -> bool:
        """Whether it got a reply that was recorded for another date, which a mask hid."""
        return self._state.has_other_date

    @property
    def dropped(self) -> Sequence[Dropped]:
        return list(self._state.dropped.values())

    @property
    def transcript(self) -> Transcript:
        """What has been said, which the conversation's driver adds to. It is no copy."""
        return self._state.transcript

    @property
    def has_leak(self) -> bool:
        """Whether a request was refused for holding another conversation's messages."""
        return any(fault.kind == "leak" for fault in self._state.faults)

    def supply(self, supplied: Supplied) -> None:
        self._state.supplied = supplied

    def start_turn(self, number: int) -> None:
        self._state.turn, self._state.received = number, []

    def end_turn(self) -> None:
        """Notes a bot that has answered while all of this turn's calls are still unanswered."""
        state = self._state
        if state.received and not any(received().body for received in state.received):
            state.dropped[state.turn] = Dropped(state.turn)

    def close(self) -> None:
        """Lets go of its last calls, which refer back to it and so would keep it in memory."""
        self._state.first_replay, self._state.received = None, []

    def discard_replays(self, reason: str) -> None:
        """Makes its first reused call a miss, so that the whole conversation is priced."""
        state = self._state
        if state.first_replay:
            state.cache_miss = replace(state.first_replay(), reason=reason)
        state.calls = [call for call in state.calls if not call.reused]
        state.shared_calls = [call for call in state.shared_calls if not call.reused]

    def start_again(self, mode: ReuseMode) -> None:
        """Readies it for the same conversation once more. Only what was paid for stays."""
        paid = [call for call in self._state.calls if not call.reused]
        # In place, since whoever started the attempt reads this very log.
        object.__setattr__(self, "mode", mode)
        object.__setattr__(self, "tools", ToolLog())
        object.__setattr__(self, "_state", _LogState(calls=paid))

    def excuse(self, seconds: float) -> None:
        """Adds time that has passed to `waited`. A negative figure takes some back."""
        self._state.wait_timer.add(seconds)

    def mark_timed_out(self) -> None:
        self._state.timed_out = True

    def add_call(self, call: Call) -> None:
        """Adds a call that the bot made without the gateway."""
        self._state.calls.append(call)

    def add_fault(self, fault: Fault) -> None:
        self._state.faults.append(fault)

    def dismiss_provider_faults(self) -> None:
        """Drops the bot's `provider` faults, for a bot that died and so dropped its own calls."""
        state = self._state
        state.faults = [f for f in state.faults if (f.role, f.kind) != ("bot", "provider")]

    def replayed(self) -> ReplayedCalls:
        """What a run needs of this log, so that it need not hold the conversation again."""
        state, offered = self._state, frozenset(self.tools.offered)
        if state.cache_miss:
            return ReplayedCalls(offered_tools=offered, cache_miss=state.cache_miss)
        masks = frozenset(mask for sent in state.bot_requests for mask in sent.identity.masks_used)
        return ReplayedCalls(
            tuple(state.calls),
            tuple(state.shared_calls),
            state.sent_requests.keys,
            tuple(state.sent_requests.borrowed),
            masks,
            offered,
        )

    def add_replayed(self, replayed: ReplayedCalls) -> None:
        self._state.calls += replayed.calls
        self._state.shared_calls += replayed.shared_calls
        self._state.cache_miss = replayed.cache_miss
        self._state.sent_requests.keys.update(replayed.keys)
        self.tools.offered.update(replayed.offered_tools)

    def record(self) -> CallRecord:
        """The log as it stands. It is final after `Gateway.drain`."""
        state = self._state
        return CallRecord(
            self.scenario,
            self.iteration,
            state.turn,
            tuple(state.calls),
            tuple(state.shared_calls),
            tuple(state.faults),
            tuple(state.notes),
            state.cache_miss,
            state.timed_out,
            tuple(sorted(self.tools.offered)),
            tuple(state.bot_requests),
            tuple(state.paid_edits.items()),
        )


@dataclass(frozen=True, slots=True)
class Attribution:
    """The attempts that one call may be for, and the gateway's way to write to their logs.

    It is fixed when the call arrives, since the bot may be serving another attempt when it ends.
    """

    call_logs: tuple[CallLog, ...]  # those that bear its faults and waits
    payer: CallLog | None  # the one that it is charged to, if that is known
    turn: int
    mode: ReuseMode
    priority: int
    role: Role = "bot"

    @staticmethod
    def of(*call_logs: CallLog, role: Role = "bot", turn: int | None = None) -> "Attribution":
        """`turn` defaults to the bot's current turn."""
        payer = call_logs[0] if len(call_logs) == 1 else None
        mode = min((call_log.mode for call_log in call_logs), key=_STRICTEST_FIRST.index)
        priority = min(call_log.priority for call_log in call_logs)
        if turn is None:
            turn = payer.turn if payer else 0
        return Attribution(call_logs, payer, turn, mode, priority, role)

    @property
    def timed_out(self) -> bool:
        return any(call_log.timed_out for call_log in self.call_logs)

    @property
    def sent_requests(self) -> SentRequests | None:
        """The payer's, if the payer is known."""
        return self.payer._state.sent_requests if self.payer else None

    @property
    def reply_order(self) -> ReplyOrder | None:
        """The payer's, if the payer is known."""
        return self.payer._state.reply_order if self.payer else None

    @property
    def supplied(self) -> Supplied:
        """What the payer's scenario supplies, or else what any of the scenarios does."""
        if self.payer:
            return self.payer._state.supplied
        return Supplied(tuple(part for state in self._states for part in state.supplied.parts))

    @property
    def _states(self) -> list[_LogState]:
        return [call_log._state for call_log in self.call_logs]

    def occurrence(self, key: str, *, is_retry: bool) -> int:
        """Counts a request, and returns how often the conversation has sent it before.

        A call that could be any of several attempts' counts for all of them. That can cost a miss,
        but a bot that asks again is never handed the reply that it has just turned down.
        """
        counters = [state.sent_requests.counts for state in self._states]
        before = max((counts[key] for counts in counters), default=0)
        number = max(before - 1, 0) if is_retry else before
        for counts in counters:
            counts[key] = number + 1
        return number

    def next_position(self, key: str) -> str:
        """Gives a new request its position in the conversation, as "bot 2.1": role, turn, call."""
        sent = self.sent_requests
        if sent is None:
            return ""
        turn = f"{self.role} {self.turn}."
        position = f"{turn}{1 + sum(known.startswith(turn) for known in sent.keys)}"
        sent.keys[position] = key
        return position

    def add_exchange(self, request: ModelRequest, reply: Callable[[], ModelReply]) -> None:
        """Keeps a request of the bot's and its reply, which show its tools."""
        for call_log in self.call_logs if self.role == "bot" else ():
            call_log._state.bot_requests.append(request)
            call_log.tools.add(request.conversation, reply, is_own=call_log is self.payer)
            if call_log is self.payer:
                call_log._state.received.append(reply)

    def add_replay(self, describe: Callable[[], CacheMiss], *, for_another_date: bool) -> None:
        """Notes a call that a recording answered. `describe` gives what buying it would take."""
        for state in self._states:
            state.first_replay = state.first_replay or describe
            state.has_other_date |= for_another_date

    def add_dropped(self, call: object, *, is_replayed: bool) -> None:
        for state in self._states:
            state.dropped[call] = Dropped(self.turn or state.turn, is_replayed)

    def retract_dropped(self, call: object) -> None:
        for state in self._states:
            state.dropped.pop(call, None)

    def add_call(self, call: Call) -> None:
        for state in self._states:
            (state.calls if self.payer else state.shared_calls).append(call)

    def add_fault(self, fault: Fault) -> Fault:
        """Logs the fault under the caller's role, and returns it as it was logged."""
        fault = replace(fault, role=self.role)
        for state in self._states:
            state.faults.append(fault)
        return fault

    def retract_fault(self, fault: Fault) -> None:
        """Takes back a fault that a retry made good. A judge's or customer's is reported by now."""
        if fault.role == "bot":
            for state in self._states:
                state.faults = [other for other in state.faults if other is not fault]

    def add_note(self, note: str) -> None:
        for state in self._states:
            state.notes.append(note)

    def retract_note(self, note: str) -> None:
        for state in self._states:
            state.notes.remove(note)

    def add_paid_edit(self, request_key: str, edit: Hunk) -> None:
        """Notes the edit that left a request with no recording, so that it was paid for."""
        for state in self._states:
            state.paid_edits[request_key] = edit

    def add_cache_miss(self, describe: Callable[[], CacheMiss]) -> None:
        """Keeps a miss on each log that has none yet. `describe` is called only for those."""
        for state in self._states:
            state.cache_miss = state.cache_miss or describe()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time in this block is the gateway's doing, and is not held against the bot."""
        with ExitStack() as stack:
            for state in self._states:
                stack.enter_context(state.wait_timer.running())
            yield


class ClientToken:
    """The API key given to one bot process. It tells the gateway which attempt to charge."""

    def __init__(self, token: str, url: str, credentials: Credentials, proxied: Proxied) -> None:
        self.token = token
        self._proxied = proxied
        self._url = url
        self._credentials = credentials
        self._call_logs: list[CallLog] = []
        # A bot that swallowed a failed call while it loaded is not the bot that was to be tested,
        # so the faults of that time pass to every attempt that it serves.
        self._start_up = CallLog(scenario="")
        self.has_served = False

    def environment(self, base: Mapping[str, str], *, is_worker: bool = False) -> dict[str, str]:
        """The whole environment of a process: `variables`, and what leads it to the proxy."""
        return self._proxied(self.variables(base), self.token, is_worker)

    def variables(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, with the gateway's address and this token in place of the providers' own."""
        return self._credentials.environment(base, self._url, self.token)

    @contextmanager
    def serving(self, call_log: CallLog) -> Iterator[None]:
        """In this block, calls that carry the token go on `call_log`."""
        self.has_served = True
        state = call_log._state
        state.faults += [fault for fault in self._start_up.faults if fault not in state.faults]
        state.cache_miss = state.cache_miss or self._start_up.cache_miss
        self._call_logs.append(call_log)
        try:
            yield
        finally:
            self._call_logs.remove(call_log)

    def attribution(self, default_mode: ReuseMode) -> Attribution:
        """Whom a call that arrives now is for."""
        if self._call_logs:
            return Attribution.of(*dict.fromkeys(self._call_logs))
        return Attribution(() if self.has_served else (self._start_up,), None, 0, default_mode, 0)
