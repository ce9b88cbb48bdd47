"""A run as its events leave it. The loop works from this, and so does every view of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from remit.core.masks import Sealed
from remit.core.messages import Call, Usage
from remit.core.values import Json, Labels
from remit.journal import events
from remit.journal.events import ROOT, Ending, Event, RunStatus
from remit.policy.actions import Exchange
from remit.policy.flow import merged

CallStatus: TypeAlias = Literal["running", "waiting", "interrupted"] | Ending
DelegationStatus: TypeAlias = Literal["running", "waiting", "interrupted", "done", "failed"]


def summed_up(sent: Iterable[events.Sent]) -> list[Exchange]:
    """Their exchanges, with like ones counted as one."""
    times: Counter[Exchange] = Counter()
    for exchange in (each for event in sent for each in event.exchanges):
        times[exchange._replace(times=1)] += exchange.times
    return [exchange._replace(times=count) for exchange, count in times.items()]


@dataclass(slots=True, eq=False)
class CallRecord:
    """A call was attempted if it is here. `sealed` has its real arguments, if they hold a key."""

    call: Call
    delegation: "DelegationRecord"
    at: float
    sealed: Sealed | None = None
    asked: events.Asked | None = None
    answered: events.Answered | None = None
    started: events.Started | None = None
    paused: events.Paused | None = None
    ended: events.Ended | None = None
    child: "DelegationRecord | None" = None
    sent: tuple[events.Sent, ...] = ()

    @property
    def exchanges(self) -> list[Exchange]:
        """What its processes sent or were refused."""
        return summed_up(self.sent)

    @property
    def denials(self) -> int:
        """A call goes on after a request of its is refused, so it can have many."""
        refused = sum(not each.rule for event in self.sent for each in event.exchanges)
        return refused + (self.status == "denied")

    @property
    def id(self) -> str:
        return self.call.id

    @property
    def ref(self) -> str:
        """The short id that the model sees."""
        return "c" + self.call.id.rpartition(".")[2]

    @property
    def executed(self) -> bool:
        return bool(self.started or self.paused)

    @property
    def status(self) -> CallStatus:
        if self.ended:
            return self.ended.status
        run = self.delegation.run
        # An approval outlasts the failure of its run, which can be resumed.
        gated = self.asked and not self.started and not run.cancelled
        queued = run.status == "waiting" and not self.child and not self.started
        if gated or queued or (self.child and self.child.status == "waiting"):
            return "waiting"
        if run.status != "failed":
            return "running"
        return "interrupted" if run.failures and not (self.child and self.child.error) else "failed"

    @property
    def rule(self) -> str | None:
        decided = self.started or self.asked or self.ended
        return decided.rule if decided else None

    @property
    def reason(self) -> str | None:
        """Why the call did not succeed, or why it waits."""
        if self.ended:
            return None if self.ended.status == "done" else self.ended.text
        if self.status == "failed":
            return (self.child and self.child.error) or self.delegation.run.error
        return self.asked.reason if self.asked and not self.started else None


@dataclass(slots=True, eq=False)
class DelegationRecord:
    """`labels` are those of all that the model had seen when it took its last turn.

    `fresh_labels` are those of the results since then. `seen` gathers its calls' `Ended.seen`,
    and begins with the notes that it was shown, by their source. `undos` has the number of steps
    that it had taken each time that it went on after an undo.
    """

    began: events.Delegated
    run: "RunRecord"
    parent: "DelegationRecord | None"
    steps: list[events.Replied | events.Objected] = field(default_factory=list)
    calls: list[CallRecord] = field(default_factory=list)
    children: list["DelegationRecord"] = field(default_factory=list)
    returned: events.Returned | None = None
    turns: list[events.Replied] = field(default_factory=list)
    compactions: list[events.Compacted] = field(default_factory=list)
    wasted: Usage = field(default_factory=Usage)
    jobs: list[events.JobChanged] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    fresh_labels: dict[str, str] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    undos: set[int] = field(default_factory=set)

    @property
    def id(self) -> str:
        return self.began.id

    @property
    def agent(self) -> str:
        return self.began.agent

    @property
    def changed_a_copy(self) -> bool:
        """Whether it, or a delegation below it, has changed files or git on a private copy."""
        changed = any(c.ended and (c.ended.changed or c.ended.git) for c in self.calls)
        is_on_copy = changed and any(each.began.copy for each in self.chain)
        return is_on_copy or any(child.changed_a_copy for child in self.children)

    @property
    def compacted(self) -> events.Compacted | None:
        return self.compactions[-1] if self.compactions else None

    @property
    def usage(self) -> Usage:
        """Of its own turns, without those of its children."""
        spent = [*(t.reply.usage for t in self.turns), *(c.usage for c in self.compactions)]
        return sum(spent, self.wasted)

    @property
    def status(self) -> DelegationStatus:
        if self.returned:
            return self.returned.status
        unfinished = {call.status for call in self.calls if not call.ended and not call.child}
        unfinished |= {child.status for child in self.children if not child.returned}
        if unfinished == {"waiting"} or ("waiting" in unfinished and self.run.status == "waiting"):
            return "waiting"
        if self.run.status != "failed":
            return "running"
        return "interrupted" if self.run.failures and not self.error else "failed"

    @property
    def error(self) -> str | None:
        """Why it failed, or what stopped the run in it or below it."""
        if self.returned:
            return self.returned.error
        failures = self.run.failures
        return (
            next((failures[d.id] for d in self.walk() if d.id in failures), None)
            if failures
            else None
        )

    @property
    def chain(self) -> list["DelegationRecord"]:
        """The delegations from the root down to this one."""
        return [*self.parent.chain, self] if self.parent else [self]

    def walk(self) -> Iterator["DelegationRecord"]:
        """This delegation and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


class RunRecord:
    """`seq` numbers the last event read from the journal. A run's own writes do not move it."""

    def __init__(self, run: str, past: Iterable[Event] = ()) -> None:
        self.id = run
        self.seq = 0
        self.delegations: dict[str, DelegationRecord] = {}
        self.calls: dict[str, CallRecord] = {}
        self.acts: list[events.Acted] = []
        self.usage = Usage()
        self.status: RunStatus = "queued"
        self.output: Json = None
        self.error: str | None = None
        self.failures: Mapping[str, str] = {}
        self.cancelled = False
        self.began: events.Began | None = None
        # How often it has begun since a model last replied, or it last stopped in good order.
        self.fruitless_starts = 0
        self.seconds = 0.0
        self._clock: float | None = None
        self._answered_since_began: list[CallRecord] = []
        for event in past:
            self.apply(event)

    @property
    def root(self) -> DelegationRecord | None:
        return self.delegations.get(ROOT)

    @property
    def home(self) -> str:
        return self.began.home if self.began else ""

    @property
    def is_over(self) -> bool:
        """A run that failed before its root returned, on a limit say, can still be resumed."""
        return self.status in ("done", "failed") and bool(self.root and self.root.returned)

    @property
    def is_stuck(self) -> bool:
        """Whether the run waits, and has no answer that it has not yet tried to use."""
        unused = (
            c for c in self._answered_since_began if c.answered and not (c.started or c.ended)
        )
        return self.status == "waiting" and not any(unused)

    @property
    def has_unused_answer(self) -> bool:
        return any(c.answered for c in self.calls.values() if not c.started and not c.ended)

    @property
    def failed_delegations(self) -> list[DelegationRecord]:
        return [d for d in self.delegations.values() if d.parent and d.status == "failed"]

    def apply(self, event: Event) -> None:
        self._tick(event)
        match event:
            case events.Replied():
                self._replied(event)
                self.fruitless_starts = 0
            case events.Started():
                self.calls[event.id].started = event
            case events.Ended():
                self._ended(event)
            case events.Sent():
                self.calls[event.id].sent += (event,)
            case events.Paused():
                call = self.calls[event.id]
                call.paused, call.asked, call.answered, call.started = event, None, None, None
            case events.Compacted():
                self.delegations[event.id].compactions.append(event)
                self.usage += event.usage
            case events.Wasted():
                self.delegations[event.id].wasted += event.usage
                self.usage += event.usage
            case events.JobChanged():
                self.delegations[event.id].jobs.append(event)
            case events.Delegated():
                self._delegated(event)
            case events.Returned():
                self.delegations[event.id].returned = event
            case events.Objected():
                self._step(event, event.labels)
            case events.Asked():
                call = self.calls[event.id]
                call.asked, call.answered, call.started = event, None, None
            case events.Answered():
                self.calls[event.id].answered = event
                self._answered_since_began.append(self.calls[event.id])
            case events.Acted():
                self.acts.append(event)
            case events.Began():
                self.began = event
                self.fruitless_starts += 1
                for delegation in self.delegations.values():
                    if event.undone and not delegation.returned:
                        delegation.undos.add(len(delegation.steps))
                self.status, self.error, self.failures = "running", None, {}
                self._answered_since_began = []
            case events.Stopped():
                self._stopped(event)
                self.fruitless_starts = 0

    def _stopped(self, event: events.Stopped) -> None:
        """Cancelling a failed run keeps the reason of its failure."""
        before = self.error
        self.status, self.output, self.error = event.status, event.output, event.error
        self.failures = event.failures or self.failures
        if event.error == events.CANCELLED:
            if before:
                self.error = before if self.cancelled else f"{before}; then {event.error}"
            self.cancelled = True

    def _tick(self, event: Event) -> None:
        """`seconds` runs from each Began to the last event before the run stopped or died."""
        if isinstance(event, events.Began):
            self._clock = event.at
        elif self._clock is not None and not isinstance(event, events.Answered | events.Acted):
            self.seconds += max(0.0, event.at - self._clock)
            self._clock = None if isinstance(event, events.Stopped) else event.at

    def _delegated(self, event: events.Delegated) -> None:
        parent = self.delegations[event.parent] if event.parent else None
        delegation = self.delegations[event.id] = DelegationRecord(event, self, parent)
        delegation.labels = dict(event.labels)
        delegation.seen = {fact.source: fact.text for fact in event.facts if not fact.evidence}
        if parent:
            parent.children.append(delegation)
        elif self.began and self.began.undone:
            delegation.undos.add(0)
        if event.call:
            self.calls[event.call].child = delegation

    def _replied(self, event: events.Replied) -> None:
        delegation = self._step(event, {})
        delegation.turns.append(event)
        self.usage += event.reply.usage
        for call in event.reply.calls:
            self.calls[call.id] = CallRecord(call, delegation, event.at, event.sealed.get(call.id))
            delegation.calls.append(self.calls[call.id])

    def _step(self, event: events.Replied | events.Objected, labels: Labels) -> DelegationRecord:
        delegation = self.delegations[event.id]
        delegation.steps.append(event)
        delegation.labels = merged(delegation.labels, delegation.fresh_labels, labels)
        delegation.fresh_labels = {}
        return delegation

    def _ended(self, event: events.Ended) -> None:
        call = self.calls[event.id]
        call.ended = event
        call.delegation.fresh_labels = merged(call.delegation.fresh_labels, event.labels)
        call.delegation.seen.update(event.seen)
