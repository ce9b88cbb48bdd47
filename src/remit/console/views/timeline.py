"""A run's delegations as the rows of a tree, each with its bar on a timeline."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from remit.console.views.excerpts import Excerpt, told_apart
from remit.console.views.scales import STEPS, percent, step_for
from remit.console.watching import WatchedRun
from remit.core.values import as_text
from remit.journal.events import CANCELLED
from remit.journal.record import CallRecord, DelegationRecord

MOST_ROWS = 2000
_THINNEST = 0.008
_CALM = ("done", "running", "cancelled")
# A delegation also waits when one below it does, and that one is counted.
_UNTROUBLED = (*_CALM, "waiting")


class Row(NamedTuple):
    """`calls` leaves out those that began a delegation. `denials` are places on the timeline."""

    delegation: DelegationRecord
    brief: Excerpt
    depth: int
    status: str
    calls: list[CallRecord]
    denials: list[str]
    seconds: float
    x: str
    width: str


class Timeline:
    """Does no work until it is rendered. `narrow` keeps what needs attention, and its ancestors."""

    def __init__(self, run: WatchedRun, *, narrow: bool, first: int) -> None:
        self.narrow = narrow
        self.first = first
        self.seconds = run.seconds
        self._run = run
        self._step = step_for(self.seconds, 0.01)

    @property
    def ticks(self) -> list[tuple[str, str]]:
        return [(percent(n, STEPS), f"{n * self._step:,g} s") for n in range(STEPS + 1)]

    @cached_property
    def calls(self) -> list[CallRecord]:
        return [call for call in self._run.record.calls.values() if call.child is None]

    @cached_property
    def git(self) -> list[str]:
        return [line for call in self.calls if call.ended for line in call.ended.git]

    @cached_property
    def troubled(self) -> set[DelegationRecord]:
        record = self._run.record
        found = {call.delegation for call in self.calls if self.status_of(call) not in _CALM}
        found |= {call.delegation for call in self.calls if call.denials}
        found |= {c.delegation for c in self.calls if c.answered and c.ended and c.ended.exit_code}
        found |= {d for d in record.delegations.values() if self.status_of(d) not in _UNTROUBLED}
        stopped_short = record.error not in (None, CANCELLED)
        return found | {record.root} if stopped_short and record.root else found

    @cached_property
    def listed(self) -> list[DelegationRecord]:
        everything = list(root.walk()) if (root := self._run.record.root) else []
        if not self.narrow:
            return everything
        kept = {above for delegation in self.troubled for above in delegation.chain}
        return [delegation for delegation in everything if delegation in kept]

    @property
    def last(self) -> int:
        return min(self.first + MOST_ROWS, len(self.listed))

    def rows(self) -> Iterator[Row]:
        shown = self.listed[self.first : self.last]
        by_agent = defaultdict(list)
        for delegation in shown:
            by_agent[delegation.agent].append(delegation)
        briefs: dict[DelegationRecord, Excerpt] = {}
        for alike in by_agent.values():
            briefs |= zip(alike, told_apart(list(map(_told, alike))), strict=True)
        return (self._row(delegation, briefs[delegation]) for delegation in shown)

    def status_of(self, part: DelegationRecord | CallRecord) -> str:
        """What has not ended is no more alive than its run."""
        ended, status = part.id in self._run.ended, part.status
        if not ended and self._run.status == "cancelled":
            return "cancelled"
        return "interrupted" if (status, self._run.status) == ("running", "interrupted") else status

    def _row(self, delegation: DelegationRecord, brief: Excerpt) -> Row:
        span, ended = self._step * STEPS, self._run.ended
        began = self._run.began[delegation.id]
        seconds = ended.get(delegation.id, self.seconds) - began
        calls = [call for call in delegation.calls if call.child is None]
        denied = (ended.get(call.id, self.seconds) for call in calls for _ in range(call.denials))
        return Row(
            delegation,
            brief,
            depth=delegation.id.count("."),
            status=self.status_of(delegation),
            calls=calls,
            denials=[percent(at, span) for at in denied],
            seconds=seconds,
            x=percent(began, span),
            width=percent(max(seconds, _THINNEST * span), span),
        )


def _told(delegation: DelegationRecord) -> str:
    """Children with one brief may still differ in the facts that they were given."""
    began = delegation.began
    if delegation.parent and not began.call:
        return "grades the answer"
    facts = (fact.text for fact in began.facts) if delegation.parent else ()
    return " · ".join([as_text(began.brief), *facts])
