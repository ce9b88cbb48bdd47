"""Starting, resuming and cancelling runs."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from remit.core.errors import RemitError
from remit.fleet.load import load_fleet
from remit.fleet.values import Fleet
from remit.gate.recorder import Recorder, cut_short, interrupted
from remit.journal import events
from remit.journal.events import CANCELLED
from remit.journal.journal import Journal
from remit.journal.lease import Lease, RunBusyError
from remit.journal.record import RunRecord
from remit.journal.runs import RunEntry, RunRequest
from remit.runtime.lifecycle.driver import drive
from remit.runtime.lifecycle.outcome import Outcome, outcome_of
from remit.runtime.lifecycle.queued import follow
from remit.runtime.lifecycle.requests import require_agents
from remit.runtime.notices import Notices
from remit.runtime.options import Options
from remit.runtime.run import Run
from remit.runtime.sites import end_stages
from remit.runtime.team import Team, assembled
from remit.runtime.telemetry.tracing import traced


class FleetChangedError(RemitError):
    """The grants or the tool code are not those with which the run began."""


async def start(journal: Journal, fleet: Fleet, request: RunRequest, options: Options) -> Outcome:
    """A fleet that cannot be enforced raises before the run exists. See `requests.request_for`."""
    options = replace(options, model=options.model or request.model)
    async with assembled(
        fleet, request.agent, Path(request.workspace), journal.settings, options
    ) as team:
        run = await asyncio.to_thread(journal.runs.create, request)
        return await run_with(team, journal, run, options)


async def resume(
    journal: Journal, run: str, options: Options, *, fleet: Fleet | None = None
) -> Outcome:
    """Carry on a waiting or interrupted run, or follow one that belongs to the workers.

    A model that `options` names stays the run's, for later resumes and follow-ups.
    """
    entry = await asyncio.to_thread(journal.runs.get, run)
    if entry.request.queued:
        return await follow(journal, entry.id, options)
    return await carry_on(journal, entry.id, options, fleet=fleet, keep_model=True)


async def carry_on(
    journal: Journal,
    run: str,
    options: Options,
    *,
    fleet: Fleet | None = None,
    workspace: Path | None = None,
    steal: bool = False,
    keep_model: bool = False,
) -> Outcome:
    """Carry a run on in this process. One that is over just gives its outcome.

    `fleet` and `workspace` default to the run's own. `steal` takes it from a live holder.
    """
    entry = await asyncio.to_thread(journal.runs.get, run)
    request = entry.request
    if entry.cancelled:
        await cancel(journal, entry.id, steal=steal)
    record = await asyncio.to_thread(journal.record, entry.id)
    if entry.cancelled or record.is_over:
        return outcome_of(record)
    require_agents(entry)
    if fleet is None and not await asyncio.to_thread(Path(request.path).exists):
        raise FleetChangedError(
            f"the fleet of {entry.id} is no longer at {request.path}; "
            "put it back to resume the run, or start a new one"
        )
    fleet = fleet or load_fleet(Path(request.path))
    require_same_grants(fleet, entry)
    kept = options.model if keep_model and isinstance(options.model, str) else request.model
    if record.is_stuck and not options.approver and kept == request.model:
        return outcome_of(record)
    options = replace(options, model=options.model or request.model)
    workspace = workspace or Path(request.workspace)
    async with assembled(fleet, request.agent, workspace, journal.settings, options) as team:
        if kept and kept != request.model:
            await asyncio.to_thread(journal.runs.set_model, entry.id, kept)
        return await run_with(team, journal, entry.id, options, steal=steal)


def require_same_grants(fleet: Fleet, entry: RunEntry) -> None:
    if fleet.digest != entry.request.digest or entry.request.agent not in fleet.agents:
        raise FleetChangedError(
            f"{fleet.path}: the grants or the tool code have changed since {entry.id} began; "
            "restore them to resume it, or start a new run"
        )


async def cancel(journal: Journal, run: str, *, steal: bool = False) -> None:
    """End a run for good. If another process holds it, that process ends it within a second."""
    entry = await asyncio.to_thread(journal.runs.get, run)
    if entry.status == "done":
        return
    await asyncio.to_thread(journal.runs.mark_cancelled, entry.id)
    with suppress(RunBusyError):
        lease = await asyncio.to_thread(Lease, journal.database, entry.id, steal=steal)
        try:
            await _close_cancelled(journal, entry, lease)
        finally:
            await lease.release()


async def _close_cancelled(journal: Journal, entry: RunEntry, lease: Lease) -> None:
    record = await lease.off_loop(lambda: journal.record(entry.id))
    if not record.is_over and not record.cancelled:
        lease.usage = record.usage
        for call in interrupted(record):
            lease.append(cut_short(call))
        lease.append(events.Stopped("", entry.request.agent, "failed", None, CANCELLED))
    await lease.withdraw_approvals()
    await end_stages(str(journal.settings.home), record, Options().notify)


async def run_with(
    team: Team, journal: Journal, run_id: str, options: Options, *, steal: bool = False
) -> Outcome:
    """Hold the run and drive it, on a team that was assembled for its request."""
    lease = await asyncio.to_thread(Lease, journal.database, run_id, steal=steal)
    notices = None
    try:
        # Read under the lease: what was read before it may be out of date.
        entry = await lease.off_loop(lambda: journal.runs.get(run_id))
        if entry.cancelled:
            await _close_cancelled(journal, entry, lease)
        record = await lease.off_loop(lambda: journal.record(run_id))
        if not entry.cancelled and not record.is_over:
            request = entry.request
            earlier = await lease.off_loop(lambda: leading_to(journal, request.continues))
            notices = Notices(journal.settings, options, request.fleet, run_id, lease.sync)
            with traced(options, team) as observed:
                observers = (*observed.observers, notices.observe)
                recorder = Recorder(lease, record, earlier, observers, team.fleet.texts)
                run = Run(team, recorder, observed)
                try:
                    await drive(run, request)
                finally:
                    await run.sites.close()
        return outcome_of(record)
    finally:
        # Released first, so that whoever a notice reaches can resume the run at once.
        await lease.release()
        if notices:
            await notices.sent()


def leading_to(journal: Journal, run: str | None) -> list[RunRecord]:
    """`run` and the runs that it follows up, oldest first."""
    records: list[RunRecord] = []
    while run is not None:
        records.insert(0, journal.record(run))
        run = journal.runs.get(run).request.continues
    return records
