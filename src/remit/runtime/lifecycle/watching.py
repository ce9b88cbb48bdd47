"""Learning from the journal what other processes do."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from remit.journal.database import JournalError
from remit.journal.events import Event
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.runs import RunEntry
from remit.runtime.options import Options

T = TypeVar("T")
_LOOK_SECONDS = 0.25


async def polled(
    read: Callable[[], T], notify: Callable[[str], None], sooner: asyncio.Event | None = None
) -> AsyncGenerator[T, None]:
    """What `read` gives, again and again. It outlasts an outage of the database, with a warning."""
    sooner, is_down = sooner or asyncio.Event(), False
    while True:
        sooner.clear()
        try:
            found = await asyncio.to_thread(read)
        except JournalError as error:
            if not is_down:
                notify(f"warning: {error}; waiting for it")
            is_down = True
        else:
            is_down = False
            yield found
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await sooner.wait()


async def watched(
    journal: Journal, record: RunRecord, options: Options
) -> AsyncGenerator[RunEntry, None]:
    """The run's entry, again and again. Each time, `record` is at least as new as the entry."""

    def read() -> tuple[RunEntry, list[Event]]:
        return journal.runs.get(record.id), journal.news(record)

    async for entry, news in polled(read, options.notify):
        take_in(record, news, options)
        yield entry


def take_in(record: RunRecord, news: Iterable[Event], options: Options) -> None:
    for event in news:
        record.apply(event)
        for observer in options.observers:
            observer(record, event)
