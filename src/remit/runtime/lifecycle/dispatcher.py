"""Carrying on the runs that can go on, for the console, workers and triggers."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeAlias

from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.tasks import first_of
from remit.fleet.load import reloaded
from remit.fleet.places import workspace_of
from remit.fleet.values import Fleet
from remit.journal.database import JournalError
from remit.journal.fleets import claim_id, id_in
from remit.journal.holders import is_held
from remit.journal.journal import Journal, open_journal
from remit.journal.lease import RunBusyError
from remit.journal.runs import RunEntry
from remit.journal.search import status_of, unattended
from remit.runtime.lifecycle import holding, runs
from remit.runtime.lifecycle.watching import polled
from remit.runtime.notices import announce_failure
from remit.runtime.options import Options

# Has a worker look at a queued run.
HandOver: TypeAlias = Callable[[Journal, RunEntry], Awaitable[None]]
# During a rolling upgrade, another process may have the grants with which a run began, or a fix.
MOST_REFUSALS = 3
_RETRY_SECONDS = 5.0
_STOP_SECONDS = 20


class Dispatcher:
    """It takes up the runs that it is told to `wake`, and by itself those of its `fleets`.

    With `queued`, those are the workers' runs, which it only hands over. Otherwise they are the
    runs of triggers. It has `most` runs in hand at once. Any thread may call `busy`.
    """

    def __init__(
        self,
        journal: Journal,
        options: Options,
        hand_over: HandOver,
        fleets: Sequence[Fleet] = (),
        *,
        queued: bool = False,
        most: int = 16,
    ) -> None:
        ids = [claim_id(journal, fleet) for fleet in fleets]
        if not queued:
            # A webhook's address has the name of its fleet's folder.
            require_distinct([fleet.name for fleet in fleets], "rename one of the folders")
            require_distinct(ids)
        self._journal = journal
        self._options = options
        self._hand_over = hand_over
        self._fleets = dict(zip(ids, fleets, strict=True))
        self._queued = queued
        self._most = most
        self._serving: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._sooner = asyncio.Event()
        # The runs to wake, and whether a person insists on each.
        self._woken: dict[str, bool] = {}
        # The unattended runs that need nothing more from here until they change, by `updated`.
        self._passed: dict[str, float] = {}
        self._refusals: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}

    def start(self) -> None:
        self._serving = self._serving or asyncio.create_task(self.serve())

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])

    def busy(self, run: str) -> bool:
        # A run passes from either to the other, and is always put in before it is taken out.
        return run in self._woken or run in self._tasks or run in self._woken

    def wake(self, run: str, *, insist: bool = False) -> None:
        """See that the run acts on its answers or its cancellation. `insist` resumes it anyway."""
        self._woken[run] = self._woken.get(run, False) or (insist and not self.busy(run))
        self.look_now()

    def look_now(self) -> None:
        self.start()
        self._sooner.set()

    async def serve(self) -> None:
        """Runs until it is cancelled. It then interrupts the runs in hand, and waits for that."""
        try:
            async for due in polled(self._look, self._options.notify, self._sooner):
                for run in (*self._woken, *due):
                    if run not in self._tasks and len(self._tasks) < self._most:
                        self._take(run, None if run in self._woken else due[run])
        finally:
            for task in self._tasks.values():
                task.cancel()
            if self._tasks:
                await asyncio.wait(list(self._tasks.values()), timeout=_STOP_SECONDS)

    def _look(self) -> dict[str, float]:
        """The runs of its fleets to take up, each with the time of its last change."""
        found, now = unattended(self._journal, list(self._fleets)), time.monotonic()
        for run in self._passed.copy().keys() - found.keys():
            del self._passed[run]
        return {
            run: updated
            for run, updated in found.items()
            if self._passed.get(run) != updated and self._not_before.get(run, now) <= now
        }

    def _take(self, run: str, updated: float | None) -> None:
        def done(_: object) -> None:
            del self._tasks[run]
            if run not in self._woken:
                self._sooner.set()

        work = self._attend_woken(run) if updated is None else self._attend_own(run, updated)
        self._tasks[run] = asyncio.create_task(work)
        self._tasks[run].add_done_callback(done)

    async def _attend_woken(self, run: str) -> None:
        insist, journal = self._woken.pop(run), self._journal
        try:
            if entry := await asyncio.to_thread(self._if_needed, run, insist):
                await self._carry_on(entry)
        except RunBusyError:
            # A live holder picks answers up itself, but may stop just before it sees one.
            self._woken.setdefault(run, False)
        except Exception as error:
            reason = _reason(run, error)
            self._options.notify(f"error: {run} could not be resumed: {reason}")
            with suppress(RemitError):
                await asyncio.to_thread(journal.runs.note_resume_error, run, reason)

    def _if_needed(self, run: str, insist: bool) -> RunEntry | None:
        entry = self._journal.runs.get(run)
        if is_held(entry):
            raise RunBusyError(run)
        self._journal.runs.note_resume_error(run, None)
        if entry.cancelled:
            return entry if status_of(entry) == "cancelling" else None
        # Workers notice an answer by themselves, and only its own program can carry on a run that
        # has no model.
        if entry.request.driver or (entry.request.queued and entry.status != "failed"):
            return None
        record = self._journal.record(run)
        return entry if not record.is_over and (insist or record.has_unused_answer) else None

    async def _attend_own(self, run: str, updated: float) -> None:
        try:
            entry = await asyncio.to_thread(self._journal.runs.get, run)
            if entry.updated == updated and self._owner_of(entry):
                await self._carry_on(entry)
            self._passed[run] = updated
            self._forget_refusals(run)
        except RunBusyError:
            pass
        except Exception as error:
            await self._try_later(run, error)

    def _owner_of(self, entry: RunEntry) -> str | None:
        """Which of its fleets the run belongs to, if it is one to take up unasked."""
        request = entry.request
        name = id_in(request) if request.queued or request.trigger else None
        return name if request.queued == self._queued and name in self._fleets else None

    async def _try_later(self, run: str, error: Exception) -> None:
        """A run that cannot start fails in the end, so that a person sees it. Outages pass."""
        reason, journal = _reason(run, error), self._journal
        if run not in self._not_before:
            self._options.notify(f"warning: {run} cannot go on yet: {reason}")
        self._not_before[run] = time.monotonic() + _RETRY_SECONDS
        self._refusals[run] += not (self._queued or isinstance(error, JournalError))
        if self._refusals[run] >= MOST_REFUSALS:
            with suppress(RemitError):
                await give_up(journal, run, reason, self._options)
                self._forget_refusals(run)

    def _forget_refusals(self, run: str) -> None:
        self._refusals.pop(run, None)
        self._not_before.pop(run, None)

    async def _carry_on(self, entry: RunEntry) -> None:
        """The one place that decides where a run goes on."""
        if entry.request.queued and not entry.cancelled:
            await self._hand_over(self._journal, entry)
        else:
            await _on_own_loop(lambda: self._carry_on_here(entry))

    async def _carry_on_here(self, entry: RunEntry) -> None:
        fleet = workspace = None
        if (name := self._owner_of(entry)) and not entry.cancelled:
            fleet = self._fleets[name] = reloaded(self._fleets[name])
            workspace = workspace_of(fleet)
        with open_journal(self._journal.settings) as journal:
            record = journal.record(entry.id)
            outcome = await runs.carry_on(
                journal, record, self._options, fleet=fleet, workspace=workspace
            )
        if fleet:
            self._options.notify(f"{entry.id}: {outcome.status}")


async def give_up(
    journal: Journal, run: str, reason: str, options: Options, *, steal: bool = False
) -> None:
    """Fail a run that this process has refused too often, and tell whoever should know."""
    await holding.refuse(journal, run, reason, steal=steal)
    options.notify(f"{run}: {reason}")
    request = (await asyncio.to_thread(journal.runs.get, run)).request
    await announce_failure(journal.settings, options, request.fleet, run, request.agent)


def require_distinct(
    names: Sequence[str], fix: str = "give one another id in its remit.toml"
) -> None:
    if twice := {name for name in names if names.count(name) > 1}:
        raise RemitError(f"two fleets are called '{min(twice)}'; {fix}")


def _reason(run: str, error: Exception) -> str:
    if not (known := isinstance(error, RemitError)):
        logging.getLogger("remit").error("resuming %s broke", run, exc_info=error)
    return Masks().hide(str(error) if known else f"Remit broke: {error!r}")


async def _on_own_loop(work: Callable[[], Coroutine[None, None, None]]) -> None:
    """Whatever `work` blocks, it is not this loop. Cancelling this cancels it, and waits for it."""
    wanted, ended = Future[None](), Future[BaseException | None]()

    async def while_wanted() -> None:
        await first_of(work(), asyncio.wrap_future(wanted))

    def run_loop() -> None:
        try:
            asyncio.run(while_wanted())
            ended.set_result(None)
        except BaseException as error:
            ended.set_result(error)

    threading.Thread(target=run_loop, daemon=True).start()
    waiter = asyncio.wrap_future(ended)
    try:
        await asyncio.wait([waiter])
    finally:
        wanted.cancel()
        error = await asyncio.shield(waiter)
    if error:
        raise error if isinstance(error, Exception) else RuntimeError(repr(error))
