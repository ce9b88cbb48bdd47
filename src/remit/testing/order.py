"""Which calls came first and which went together, by the shape of the run and never by a clock."""

from collections import defaultdict
from collections.abc import Sequence

from remit.journal import events
from remit.journal.record import CallRecord, DelegationRecord, RunRecord

# From the root down: the step of each delegation, and which of that step's calls leads on.
Place = tuple[tuple[int, int], ...]


class Order:
    def __init__(self, record: RunRecord) -> None:
        self._places: dict[CallRecord, Place] = {}
        if record.root:
            self._place(record.root, ())

    def _place(self, delegation: DelegationRecord, above: Place) -> None:
        graders = iter([child for child in delegation.children if child.began.call is None])
        # A grader's run is placed at the step of its objection, or last if it made none.
        for number, step in enumerate([*delegation.steps, None]):
            if isinstance(step, events.Replied):
                for branch, asked in enumerate(step.reply.calls):
                    call = delegation.run.calls[asked.id]
                    self._places[call] = (*above, (number, branch))
                    if call.child:
                        self._place(call.child, self._places[call])
            elif (step is None or step.by == "grader") and (grading := next(graders, None)):
                self._place(grading, (*above, (number, 0)))

    def sorted(self, calls: Sequence[CallRecord]) -> list[CallRecord]:
        return sorted(calls, key=self._places.__getitem__)

    def precedes(self, first: CallRecord, second: CallRecord) -> bool:
        """Whether `second` could not have started before `first`."""
        one, other = self._places[first], self._places[second]
        for mine, theirs in zip(one, other, strict=False):
            if mine != theirs:
                return mine[0] < theirs[0]
        return len(one) < len(other)

    def together(self, groups: Sequence[Sequence[CallRecord]]) -> bool:
        """Whether one turn set going a call of each group, each on a branch of its own."""
        turns: defaultdict[object, list[set[int]]] = defaultdict(lambda: [set() for _ in groups])
        for index, group in enumerate(groups):
            for place in map(self._places.__getitem__, group):
                for depth, (step, branch) in enumerate(place):
                    turns[place[:depth], step][index].add(branch)
        return any(map(_each_has_its_own, turns.values()))


def _each_has_its_own(choices: Sequence[set[int]]) -> bool:
    owners: dict[int, int] = {}

    def seat(index: int, tried: set[int]) -> bool:
        for branch in choices[index]:
            if branch not in tried:
                tried.add(branch)
                if branch not in owners or seat(owners[branch], tried):
                    owners[branch] = index
                    return True
        return False

    return all(seat(index, set()) for index in range(len(choices)))
