"""The right to append to one run. Every write is fenced by the lease's epoch."""

import asyncio
import time
from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.messages import Usage
from remit.journal import codec, holders
from remit.journal.database import Database, JournalError
from remit.journal.events import Event
from remit.journal.runs import Runs
from remit.journal.writes import insert_events, withdraw_approvals

T = TypeVar("T")
LEASE_SECONDS = 30.0
# No other process takes over from a holder that has been out of touch for less than this.
_SURE_SECONDS = 15.0


class RunBusyError(RemitError):
    """Another process is running this run."""


class LeaseLostError(JournalError):
    """Another process has taken this run over."""


class Lease:
    """Appends are committed in groups, in order. After one failure, nothing more is written."""

    def __init__(self, database: Database, run: str, *, steal: bool = False) -> None:
        """Take the lease. With `steal`, even from a holder that may be alive."""
        self.run = run
        self.usage = Usage()
        self.database = database
        self._epoch = self._take(steal)
        self._renewed = time.monotonic()
        # By the wall clock, which goes on while the machine sleeps.
        self._confirmed = time.time()
        self._is_lost = self._is_released = False
        self.masks = Masks()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="remit-journal")
        self._queue: list[tuple[Event, str]] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._is_writing = False
        self._failure: JournalError | None = None

    def append(self, event: Event, offered: Container[str] = ()) -> Event:
        """Queue `event`, and return it as it will be stored: with no key in it."""
        self.check()
        event, encoded = codec.masked(event, self.masks, offered)
        self._queue.append((event, encoded))
        if not self._is_writing:
            self._is_writing = True
            asyncio.get_running_loop().call_soon(self._write_next)
        return event

    async def sync(self) -> None:
        """Return once all that was appended is durable."""
        if self._is_writing:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter
        self.check()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    async def keep(self) -> bool:
        """Renew the lease when that is due. False if the run is cancelled. Raises if it is lost."""
        self.check()
        if time.monotonic() - self._renewed > LEASE_SECONDS / 3:
            await self.off_loop(lambda: self._write([]))
            self._renewed = time.monotonic()
        return not await self.off_loop(self._is_cancelled)

    def is_lost(self) -> bool:
        """Whether another process took the run over, or may have, before the release. It blocks."""
        if not self._is_released:
            with suppress(JournalError):
                self._is_cancelled()
        is_in_doubt = not self._is_released and time.time() - self._confirmed > _SURE_SECONDS
        return self._is_lost or is_in_doubt

    async def withdraw_approvals(self) -> None:
        await self.sync()
        await self.off_loop(lambda: withdraw_approvals(self.database, self.run))

    async def off_loop(self, work: Callable[[], T]) -> T:
        """Do blocking work on the journal in the thread that writes it."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def release(self) -> None:
        self._is_released = True
        # A lease that cannot be released expires.
        with suppress(JournalError):
            await self.sync()
        with suppress(JournalError):
            sql = "UPDATE runs SET holder = NULL WHERE id = ? AND epoch = ?"
            await self.off_loop(lambda: self.database.change(sql, [self.run, self._epoch]))
        self._thread.shutdown(wait=False)

    def _take(self, steal: bool) -> int:
        with self.database.transaction():
            self.database.change("UPDATE runs SET epoch = epoch + 1 WHERE id = ?", [self.run])
            entry = Runs(self.database).get(self.run)
            if not steal and holders.is_held(entry):
                pid, host, *_ = str(entry.holder).split()
                raise RunBusyError(
                    f"{self.run} is being run by process {pid} on {host}; wait for it, or stop it"
                )
            self.database.change(
                "UPDATE runs SET holder = ?, expires = ? WHERE id = ?",
                [holders.this_process(), time.time() + LEASE_SECONDS, self.run],
            )
            return int(self.database.query("SELECT epoch FROM runs WHERE id = ?", [self.run])[0][0])

    def _write_next(self) -> None:
        """Callbacks carry this on, since a loop that ends cancels all tasks, and must still write.

        Waiters are taken together with the queue, so all that they wait for is in this batch.
        """
        batch, self._queue = self._queue, []
        waiters, self._waiters = self._waiters, []

        def write() -> None:
            try:
                self._write(batch)
            except JournalError as error:
                self._failure = error
            except Exception as error:
                self._failure = JournalError(f"cannot write the journal: {error!r}")

        def written(_: object = None) -> None:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
            self._is_writing = bool(self._queue or self._waiters)
            if self._is_writing:
                self._write_next()

        if batch and not self._failure:
            loop = asyncio.get_running_loop()
            loop.run_in_executor(self._thread, write).add_done_callback(written)
        else:
            written()

    def _write(self, batch: list[tuple[Event, str]]) -> None:
        now, usage = time.time(), self.usage
        with self.database.transaction():
            if not self.database.change(
                "UPDATE runs SET updated = ?, expires = ?, tokens = ?, dollars = ?"
                " WHERE id = ? AND epoch = ?",
                [now, now + LEASE_SECONDS, usage.tokens, usage.dollars, self.run, self._epoch],
            ):
                raise self._lost()
            insert_events(self.database, self.run, batch)

    def _is_cancelled(self) -> bool:
        sql = "SELECT cancelled FROM runs WHERE id = ? AND epoch = ?"
        rows = self.database.query(sql, [self.run, self._epoch])
        if not rows:
            raise self._lost()
        self._confirmed = time.time()
        return bool(rows[0][0])

    def _lost(self) -> LeaseLostError:
        self._is_lost = True
        return LeaseLostError(f"another process has taken over {self.run}")
