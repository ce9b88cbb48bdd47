"""What a delegation's processes send, on its way to the journal and to the model."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeAlias

from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.egress.machine import EgressError
from remit.policy.actions import Exchange

# It returns once they are on disk.
Report: TypeAlias = Callable[[Sequence[Exchange]], Awaitable[None]]
_MOST_NOTES, _LONGEST_NOTE = 5, 900
# After so many different exchanges in one call, those that change nothing are summed up by rule.
_MOST_DIFFERENT = 500


class Ledger:
    """Exchanges are only counted until the first call, since an MCP server starts before any."""

    def __init__(self) -> None:
        self._report: Report | None = None
        self._firsts: dict[Exchange, asyncio.Future[None]] = {}
        self._counted: Counter[Exchange] = Counter()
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
        """Return once the first of its kind is on disk. Repeats are counted, for `flush`."""
        if not sends and exchange not in self._firsts and len(self._firsts) >= _MOST_DIFFERENT:
            exchange = exchange._replace(what="other requests", needs=exchange.rule)
        if self._report and exchange not in self._firsts:
            self._firsts[exchange] = asyncio.ensure_future(self._report([exchange]))
        else:
            self._counted[exchange] += 1
        try:
            if first := self._firsts.get(exchange):
                # The record is finished even if this client hangs up.
                await asyncio.shield(first)
        except RemitError as error:
            self._firsts.pop(exchange, None)
            raise EgressError(f"a request is not sent unless it can be recorded: {error}") from None

    async def flush(self) -> None:
        if not self._report:
            return
        summed = [exchange._replace(times=times) for exchange, times in self._counted.items()]
        firsts, self._firsts, self._counted = self._firsts, {}, Counter()
        await asyncio.gather(*firsts.values(), return_exceptions=True)
        if summed:
            # The run itself reports a journal that cannot be written.
            with suppress(RemitError):
                await self._report(summed)

    def note(self, text: str) -> None:
        """Tell the model of something that went otherwise than in a plain shell."""
        if len(self._notes) < _MOST_NOTES:
            self._notes[one_line(text, _LONGEST_NOTE)] = None

    def take_notes(self) -> tuple[str, ...]:
        notes, self._notes = self._notes, {}
        return tuple(notes)
