"""Showing a run on standard error: what every display shares, and the plain lines for a pipe."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remit.cli.output import say
from remit.core.messages import Delta
from remit.core.text import one_line
from remit.core.values import as_text
from remit.journal import events
from remit.journal.events import Event
from remit.journal.record import DelegationRecord, RunRecord
from remit.journal.summaries import arguments_line, compaction_line, job_line


def tell(text: str) -> None:
    """A reader that has gone, as `head` does, must not end a run in the middle of a call."""
    try:
        say(text)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class Progress:
    """Shows one run. While a person is being asked, it keeps off the terminal."""

    def __init__(self) -> None:
        self.record: RunRecord | None = None
        self._held: list[Callable[[], None]] | None = None

    def observe(self, record: RunRecord, event: Event) -> None:
        self.record = record

    def on_delta(self, delegation: DelegationRecord, delta: Delta) -> None:
        pass

    def tell(self, text: str) -> None:
        self._when_free(lambda: tell(text))

    @contextmanager
    def paused(self) -> Iterator[None]:
        held: list[Callable[[], None]] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            for show in held:
                show()

    def close(self) -> None:
        pass

    def _when_free(self, show: Callable[[], None]) -> None:
        if self._held is None:
            show()
        else:
            self._held.append(show)


class Lines(Progress):
    def observe(self, record: RunRecord, event: Event) -> None:
        if self.record is None:
            self.tell(f"run {record.id}")
        super().observe(record, event)
        match event:
            case events.Delegated(parent=str(parent)):
                brief = one_line(as_text(event.brief))
                self.tell(f"{record.delegations[parent].agent} → {event.agent}: {brief}")
            case events.Started() if event.effects:
                self.tell(f"{event.agent}: {event.tool} {arguments_line(record.calls[event.id])}")
            case events.Ended() if event.status != "done":
                ending = f"{event.tool} {event.status}: "
                why = one_line(event.text.removeprefix(ending), 300)
                self.tell(f"{event.agent}: {ending}{why}")
            case events.JobChanged():
                self.tell(f"{event.agent}: {job_line(event)}")
            case events.Compacted():
                self.tell(f"{event.agent}: {compaction_line(event)}")
