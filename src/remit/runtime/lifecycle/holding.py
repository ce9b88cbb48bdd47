"""What is done to a run under its lease: driving it, or ending it without driving it."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from remit.core.errors import RemitError
from remit.core.values import Effect
from remit.fleet.values import Fleet
from remit.gate.recorder import Recorder, cut_short, interrupted
from remit.journal.database import JournalError
from remit.journal.events import CANCELLED, RunStatus, Stopped
from remit.journal.fleets import is_run_of
from remit.journal.journal import Journal
from remit.journal.lease import Lease, RunBusyError
from remit.journal.record import RunRecord
from remit.journal.runs import RunEntry, masked
from remit.runtime.agent import loop
from remit.runtime.agent.delegation import Work
from remit.runtime.homes import require_its_home
from remit.runtime.lifecycle.driver import drive
from remit.runtime.lifecycle.outcome import Outcome, outcome_of
from remit.runtime.lifecycle.watching import take_in
from remit.runtime.notices import Notices
from remit.runtime.options import Options
from remit.runtime.run import Run
from remit.runtime.sites import end_stages
from remit.runtime.team import Team
from remit.runtime.telemetry.tracing import traced


class FleetChangedError(RemitError):
    """The grants or the tool code are not those with which the run began."""


async def run_with(
    team: Team,
    journal: Journal,
    record: RunRecord,
    options: Options,
    *,
    steal: bool = False,
    earlier: Sequence[RunRecord] | None = None,
    work: Work = loop.work,
) -> Outcome:
    """Hold the run and drive it, on a team that was assembled for its request.

    Every face's runs go through here. `earlier` spares reading the runs that it follows up.
    """
    async with AsyncExitStack() as last, _held(journal, record, options, steal) as hold:
        lease, request = hold.lease, hold.entry.request
        if hold.entry.cancelled:
            await hold.close_cancelled()
        elif not record.is_over:
            if earlier is None:
                earlier = await lease.off_loop(lambda: leading_to(journal, request.continues))
            require_its_home(journal.settings.home, record, earlier)
            await hold.bind_to(team)
            notices = Notices(journal.settings, options, request.fleet, record.id, lease.sync)
            # Awaited after the release, so that whoever a notice reaches can resume at once.
            last.push_async_callback(notices.sent)
            options.on_lease(lease)
            with traced(options, team) as observed:
                observers = (*observed.observers, notices.observe)
                recorder = Recorder(lease, record, earlier, observers, team.fleet.texts)
                run = Run(team, recorder, observed)
                try:
                    await drive(run, request, work)
                finally:
                    await run.sites.close()
    return outcome_of(record)


async def cancel(journal: Journal, run: str, *, steal: bool = False) -> None:
    """End a run for good. If another process holds it, that process ends it within a second."""
    entry = await asyncio.to_thread(journal.runs.get, run)
    if entry.status == "done":
        return
    await asyncio.to_thread(journal.runs.mark_cancelled, entry.id)
    with suppress(RunBusyError):
        async with _held(journal, RunRecord(entry.id), Options(), steal) as hold:
            await hold.close_cancelled()


async def requeue(journal: Journal, run: str) -> None:
    """Put a run that failed before its root returned back in the workers' queue."""
    with suppress(RunBusyError):
        async with _held(journal, RunRecord(run), Options(), steal=False) as hold:
            if hold.record.status == "failed":
                await hold.stop_as("queued", None)


async def refuse(journal: Journal, run: str, reason: str, *, steal: bool = False) -> None:
    """Fail a run that cannot be started or carried on. It can still be resumed."""
    async with _held(journal, RunRecord(run), Options(), steal) as hold:
        await hold.stop_as("failed", reason)


def require_same_grants(fleet: Fleet, entry: RunEntry, record: RunRecord) -> None:
    """A delivery cannot be made again, so until its run begins it takes its fleet as it is now."""
    request = entry.request
    may_differ = request.trigger and not record.root and is_run_of(request, fleet)
    if (fleet.digest != request.digest and not may_differ) or request.agent not in fleet.agents:
        raise FleetChangedError(
            f"{fleet.path}: the grants or the tool code have changed since {entry.id} began; "
            "restore them to resume it, or start a new run"
        )


def _require_same_workspace(team: Team, entry: RunEntry, record: RunRecord) -> None:
    """Services and workers choose their own. A run that only reads can go on in any checkout."""
    request, began = entry.request, record.root and record.root.began.workspace
    if not began or not (request.trigger or request.queued):
        return
    writes = any(Effect.WRITE in each.grant.effects for each in team.fleet.reachable(request.agent))
    if writes and os.path.realpath(began) != os.path.realpath(team.workspace):
        raise FleetChangedError(
            f"{entry.id} began in {began}, and may change files, so it cannot go on in "
            f"{team.workspace}; resume it with its own workspace, or start a new run"
        )


def leading_to(journal: Journal, run: str | None) -> list[RunRecord]:
    """`run` and the runs that it follows up, oldest first."""
    records: list[RunRecord] = []
    while run is not None:
        records.insert(0, journal.record(run))
        run = journal.runs.get(run).request.continues
    return records


@dataclass(frozen=True, slots=True)
class _Hold:
    """`entry` and `record` were read under the lease, so they are up to date."""

    journal: Journal
    lease: Lease
    entry: RunEntry
    record: RunRecord

    async def bind_to(self, team: Team) -> None:
        """A trigger's run may meet other grants, and another workspace, than it was stored with.

        Whoever stored a run could mask only the keys that it had, and this process may have more.
        """
        require_same_grants(team.fleet, self.entry, self.record)
        _require_same_workspace(team, self.entry, self.record)
        request = replace(masked(self.entry.request), digest=team.fleet.digest)
        if request.trigger and not request.queued:
            request = replace(request, workspace=str(team.workspace))
        if request != self.entry.request:
            await self.lease.off_loop(lambda: self.journal.runs.set_request(self.entry.id, request))

    async def stop_as(self, status: RunStatus, error: str | None) -> None:
        if not self.record.is_over and not self.record.cancelled:
            stopped = Stopped("", self.entry.request.agent, status, None, error)
            self.record.apply(self.lease.append(stopped))
            await self.lease.sync()

    async def close_cancelled(self) -> None:
        record = self.record
        if not record.is_over and not record.cancelled:
            for call in interrupted(record):
                ended = cut_short(call, record.id, self.journal.settings.home)
                record.apply(self.lease.append(ended))
        await self.stop_as("failed", CANCELLED)
        await self.lease.withdraw_approvals()
        await end_stages(str(self.journal.settings.home), record, Options().notify)


@asynccontextmanager
async def _held(
    journal: Journal, record: RunRecord, options: Options, steal: bool
) -> AsyncIterator[_Hold]:
    """Raises RunBusyError if another process holds the run, unless it is to `steal` it."""
    take = partial(Lease, journal.database, record.id, steal=steal)
    taking = asyncio.get_running_loop().run_in_executor(None, take)
    try:
        lease = await asyncio.shield(taking)
    except asyncio.CancelledError:
        # The thread goes on, and would leave the run held until its lease expired.
        with suppress(RemitError):
            await (await taking).release()
        raise
    entry = None
    try:
        entry, news = await lease.off_loop(
            lambda: (journal.runs.get(record.id), journal.news(record))
        )
        take_in(record, news, options)
        lease.usage = record.usage
        yield _Hold(journal, lease, entry, record)
    finally:
        # Only the program that made a call could act on its approval.
        if entry and entry.request.driver:
            with suppress(JournalError):
                await lease.withdraw_approvals()
        await lease.release()
