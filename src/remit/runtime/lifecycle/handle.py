"""A run in the background, as `fleet.start` and `fleet.watch` give it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from typing import Self

from remit.journal.lease import Lease
from remit.runtime.lifecycle.outcome import Outcome
from remit.runtime.lifecycle.progress import RunEvent, Translator
from remit.runtime.options import Options

# An event loop keeps only a weak reference to a task, and a caller may drop its handle.
_RUNNING: set[asyncio.Task[Outcome]] = set()


class RunHandle:
    """The run goes on whether or not anybody reads its events or awaits its outcome."""

    id: str

    def __init__(self, go: Callable[[Options], Coroutine[None, None, Outcome]]) -> None:
        self.id = ""
        self._events: list[RunEvent] = []
        self._changed = asyncio.Event()
        self._lease: Lease | None = None
        translator = Translator()
        options = Options(
            observers=[lambda record, event: self._add(translator.of_event(record, event))],
            on_delta=lambda delegation, delta: self._add(translator.of_delta(delegation, delta)),
            on_run=self._name,
            on_lease=self._hold,
        )
        _RUNNING.add(task := asyncio.create_task(go(options)))
        task.add_done_callback(_RUNNING.discard)
        task.add_done_callback(lambda _: self._add(()))
        self._task = task

    async def stored(self) -> Self:
        """Returns once the run is in the journal. Raises what kept it from starting."""
        try:
            while not self.id and not self._task.done():
                await self._changed.wait()
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if not self.id:
            self._task.result()
        return self

    async def events(self) -> AsyncIterator[RunEvent]:
        """All of the run's events, from its first until it ends or waits."""
        given = 0
        while given < len(self._events) or not self._task.done():
            if given == len(self._events):
                await self._changed.wait()
                continue
            event = self._events[given]
            given += 1
            # An approval can be answered only once the journal has it.
            if event.type == "approval" and self._lease:
                await self._lease.sync()
            yield event
        self._task.result()

    async def outcome(self) -> Outcome:
        """Wait until the run ends, or waits for a person."""
        return await asyncio.shield(self._task)

    def _name(self, run: str) -> None:
        self.id = run
        self._add(())

    def _hold(self, lease: Lease) -> None:
        self._lease = lease

    def _add(self, events: Iterable[RunEvent]) -> None:
        self._events += events
        self._changed.set()
        self._changed.clear()
