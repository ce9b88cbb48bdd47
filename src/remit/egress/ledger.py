"""What a delegation's processes have sent, on its way to the journal and to the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from remit.core.text import one_line
from remit.policy.actions import Exchange

Report: TypeAlias = Callable[[Sequence[Exchange]], None]
_MOST_NOTES, _LONGEST_NOTE = 5, 900
# After so many different exchanges in one call, the rest are summed up under their rules.
_MOST_DIFFERENT = 500


class Ledger:
    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._seen: set[Exchange] = set()
        self._unreported: Counter[Exchange] = Counter()
        self._notes: dict[str, None] = {}

    @contextmanager
    def reporting(self, report: Report) -> Iterator[None]:
        """For the length of a call. Each new kind of exchange is reported before it is sent, and
        repeats at the end, with all that a job has sent since the last call."""
        self._reports.append(report)
        try:
            yield
        finally:
            self._reports.remove(report)
            self.flush(report)

    def add(self, exchange: Exchange) -> None:
        if exchange not in self._seen and len(self._seen) >= _MOST_DIFFERENT:
            exchange = exchange._replace(what="other requests", needs=exchange.rule)
        is_new = exchange not in self._seen
        self._seen.add(exchange)
        if is_new and self._reports:
            self._reports[0]([exchange])
        else:
            self._unreported[exchange] += 1

    def flush(self, report: Report) -> None:
        unreported, self._unreported, self._seen = self._unreported, Counter(), set()
        if unreported:
            report([exchange._replace(times=times) for exchange, times in unreported.items()])

    def note(self, text: str) -> None:
        """Tell the model of something that went otherwise than in a plain shell."""
        if len(self._notes) < _MOST_NOTES:
            self._notes[one_line(text, _LONGEST_NOTE)] = None

    def take_notes(self) -> tuple[str, ...]:
        notes, self._notes = self._notes, {}
        return tuple(notes)
