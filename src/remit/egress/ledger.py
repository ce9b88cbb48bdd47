"""What a delegation's processes have sent, on its way to the journal and to the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from remit.core.text import one_line
from remit.policy.actions import Exchange

# It says whether it has recorded them, which it cannot between the runs of a chat.
Report: TypeAlias = Callable[[Sequence[Exchange]], bool]
_MOST_NOTES, _LONGEST_NOTE = 5, 900
# After so many different exchanges in one call, the rest are summed up under their rules.
_MOST_DIFFERENT = 500


class Ledger:
    def __init__(self) -> None:
        self._report: Report = lambda exchanges: False
        self._seen: set[Exchange] = set()
        self._unreported: Counter[Exchange] = Counter()
        self._notes: dict[str, None] = {}

    @contextmanager
    def reporting(self, report: Report) -> Iterator[None]:
        """For a call. `report` also gets what jobs or a server send until the next one."""
        self._report = report
        try:
            yield
        finally:
            self.flush()

    def add(self, exchange: Exchange) -> None:
        """The first of its kind is reported at once, and repeats are summed up."""
        if exchange not in self._seen and len(self._seen) >= _MOST_DIFFERENT:
            exchange = exchange._replace(what="other requests", needs=exchange.rule)
        if exchange in self._seen or not self._report([exchange]):
            self._unreported[exchange] += 1
        self._seen.add(exchange)

    def flush(self) -> None:
        summed = [exchange._replace(times=times) for exchange, times in self._unreported.items()]
        if not summed or self._report(summed):
            self._unreported, self._seen = Counter(), set()

    def note(self, text: str) -> None:
        """Tell the model of something that went otherwise than in a plain shell."""
        if len(self._notes) < _MOST_NOTES:
            self._notes[one_line(text, _LONGEST_NOTE)] = None

    def take_notes(self) -> tuple[str, ...]:
        notes, self._notes = self._notes, {}
        return tuple(notes)
