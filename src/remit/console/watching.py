"""Runs as they stand now, kept up to date by reading only their new events."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from remit.journal import events
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.runs import RunEntry
from remit.journal.search import status_of

# More than the Inbox reads at each poll.
_MOST_RUNS = 64


class WatchedRun:
    """`began` and `ended` place delegations and calls on the run's clock, which skips waits."""

    entry: RunEntry
    status: str

    def __init__(self, run: str) -> None:
        self.record = RunRecord(run)
        self.seq = 0
        self.began: dict[str, float] = {}
        self.ended: dict[str, float] = {}
        self.lock = threading.Lock()
        self._ticked = 0.0

    def catch_up(self, journal: Journal, entry: RunEntry) -> None:
        self.entry, self.status = entry, status_of(entry)
        for seq, event in journal.events(entry.id, after=self.seq):
            self.record.apply(event)
            self.seq = seq
            if isinstance(event, events.Delegated):
                self.began[event.id] = self.record.seconds
            elif isinstance(event, events.Returned | events.Ended):
                self.ended[event.id] = self.record.seconds
            if not isinstance(event, events.Answered | events.Acted):
                self._ticked = event.at

    @property
    def seconds(self) -> float:
        ticking = self.status == self.record.status == "running"
        return self.record.seconds + (max(0.0, time.time() - self._ticked) if ticking else 0)

    @property
    def is_open(self) -> bool:
        """Whether the run could still go further."""
        return not (self.record.is_over or self.entry.cancelled)

    @property
    def is_held(self) -> bool:
        return is_held(self.entry)

    @property
    def has_changes(self) -> bool:
        """Whether the run changed a file or git, or may have on a copy."""
        copied = any(d.began.copy for d in self.record.delegations.values())
        ended = (call.ended for call in self.record.calls.values())
        return copied or any(each and (each.changed or each.git) for each in ended)

    @property
    def can_resume(self) -> bool:
        request = self.entry.request
        if request.driver or not self.is_open:
            return False
        if request.queued:
            return self.status == "failed"
        answered = self.status == "waiting" and not self.record.is_stuck
        stalled = answered or self.entry.resume_error or self.status in ("interrupted", "failed")
        return bool(stalled) and not self.is_held


class Watcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._watched = lru_cache(_MOST_RUNS)(WatchedRun)

    @contextmanager
    def read(self, run: str) -> Iterator[WatchedRun]:
        """Blocks. No other thread changes the run before the block ends."""
        entry = self._journal.runs.get(run)
        watched = self._watched(entry.id)
        with watched.lock:
            watched.catch_up(self._journal, entry)
            yield watched
