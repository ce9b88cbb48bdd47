"""What a delegation's processes send, on its way to the journal and to the model."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeAlias

from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.egress.machine import EgressError
from remit.policy.actions import Exchange

# It returns once they are on disk.
Report: TypeAlias = Callable[[Sequence[Exchange]], Awaitable[None]]
_Write: TypeAlias = asyncio.Task[RemitError | None]
_MOMENT_SECONDS = 0.2
_MOST_NOTES, _LONGEST_NOTE = 5, 900
# After so many different exchanges in one call, those that change nothing are summed up by rule.
_MOST_DIFFERENT = 500


class Ledger:
    """Exchanges are only counted until the first call, since an MCP server starts before any."""

    def __init__(self) -> None:
        self._report: Report | None = None
        self._unwritten: Counter[Exchange] = Counter()
        self._seen: set[Exchange] = set()
        self._firsts: dict[Exchange, _Write] = {}
        self._writes: set[_Write] = set()
        self._turn = asyncio.Lock()
        self._notes: dict[str, None] = {}

    @asynccontextmanager
    async def reporting(self, report: Report | None) -> AsyncIterator[None]:
        """For a call. `report` also gets what jobs or a server send until the next one."""
        self._report = report
        try:
            yield
        finally:
            await self.flush()

    async def add(self, exchange: Exchange, *, sends: bool = False) -> None:
        """Return once the first of its kind is on disk. Reads that differ only in their path are
        of one kind, and are written a moment later. Repeats wait for the next write."""
        if not sends and exchange not in self._seen and len(self._seen) >= _MOST_DIFFERENT:
            exchange = exchange._replace(what="other requests", needs=exchange.rule)
        self._unwritten[exchange] += 1
        if not self._report:
            return
        kind = exchange if sends else exchange._replace(what="")
        if kind not in self._firsts:
            self._firsts[kind] = self._write()
        elif exchange not in self._seen:
            asyncio.get_running_loop().call_later(_MOMENT_SECONDS, self._write)
        self._seen.add(exchange)
        # The record is finished even if this client hangs up.
        if error := await asyncio.shield(self._firsts[kind]):
            self._firsts.pop(kind, None)
            self._unwritten[exchange] -= 1
            raise EgressError(f"a request is not sent unless it can be recorded: {error}")

    async def flush(self) -> None:
        self._seen, self._firsts = set(), {}
        if self._unwritten:
            self._write()
        if self._writes:
            await asyncio.wait(self._writes)

    def _write(self) -> _Write:
        self._writes.add(write := asyncio.create_task(self._report_unwritten()))
        write.add_done_callback(self._writes.discard)
        return write

    async def _report_unwritten(self) -> RemitError | None:
        """Writes take turns, and one that fails leaves its exchanges to the next."""
        async with self._turn:
            if self._report and (taken := +self._unwritten):
                try:
                    await self._report([one._replace(times=n) for one, n in taken.items()])
                except RemitError as error:
                    return error
                self._unwritten -= taken
        return None

    def note(self, text: str) -> None:
        """Tell the model of something that went otherwise than in a plain shell."""
        if len(self._notes) < _MOST_NOTES:
            self._notes[one_line(text, _LONGEST_NOTE)] = None

    def take_notes(self) -> tuple[str, ...]:
        notes, self._notes = self._notes, {}
        return tuple(notes)
