"""Starting, resuming and following runs, for every face."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

from remit.core.errors import RemitError
from remit.fleet.load import load_fleet
from remit.fleet.values import Fleet
from remit.journal.events import INTERRUPTED
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.journal.keys import KeyedRun, create_once, run_of_key
from remit.journal.lease import RunBusyError
from remit.journal.record import RunRecord
from remit.journal.runs import RunRequest
from remit.runtime.lifecycle.holding import FleetChangedError, cancel, require_same_grants, run_with
from remit.runtime.lifecycle.outcome import Outcome, outcome_of
from remit.runtime.lifecycle.requests import require_agents
from remit.runtime.lifecycle.watching import watched
from remit.runtime.options import Options
from remit.runtime.team import assembled

_PRUNED = "the run was pruned, so its answer is no longer known"


async def start(journal: Journal, fleet: Fleet, request: RunRequest, options: Options) -> Outcome:
    """Run `request`, or follow the run that its key has started. See `requests.request_for`.

    A fleet that cannot be enforced raises before the run exists.
    """
    run = await asyncio.to_thread(run_of_key, journal, request) if request.key else None
    if run is None:
        own = replace(options, model=options.model or request.model)
        workspace = Path(request.workspace)
        async with assembled(fleet, request.agent, workspace, journal.settings, own) as team:
            run = await asyncio.to_thread(create_once, journal, request)
            if run.is_new:
                options.on_run(run.id)
                # Another process that has the key may be quicker to take the new run.
                with suppress(RunBusyError):
                    return await run_with(team, journal, RunRecord(run.id), own)
    if not run.is_new:
        options.notify(await asyncio.to_thread(repeat_notice, journal, run, request))
        options.on_run(run.id)
    if run.pruned_as:
        return pruned_outcome(run)
    return await follow(journal, RunRecord(run.id), options, fleet)


def repeat_notice(journal: Journal, run: KeyedRun, request: RunRequest) -> str:
    """What to tell somebody whose key has started `run` before. Raises if it is another agent's."""
    notice = f"this key has already started {run.id}"
    if run.pruned_as:
        return notice
    first = journal.runs.get(run.id).request
    if first.agent != request.agent:
        raise RemitError(f"{notice}, of the agent {first.agent}; use another key")
    if (first.task, first.inputs) != (request.task, request.inputs):
        return f"warning: {notice}, with another task or input; this one is not run"
    return notice


def pruned_outcome(run: KeyedRun) -> Outcome:
    status = "done" if run.pruned_as == "done" else "failed"
    return replace(outcome_of(RunRecord(run.id)), status=status, error=_PRUNED)


async def resume(
    journal: Journal, run: str, options: Options, *, fleet: Fleet | None = None
) -> Outcome:
    """Carry on a waiting or interrupted run, or follow one that belongs to the workers.

    A model that `options` names stays the run's, for later resumes and follow-ups.
    """
    entry = await asyncio.to_thread(journal.runs.get, run)
    record = await asyncio.to_thread(journal.record, entry.id)
    if entry.request.queued:
        return await follow(journal, record, options)
    return await carry_on(journal, record, options, fleet=fleet, keep_model=True)


async def follow(
    journal: Journal, record: RunRecord, options: Options, fleet: Fleet | None = None
) -> Outcome:
    """Watch a run, wherever it runs, until it has ended or waits for an answer.

    If its process has gone, it is carried on here with `fleet`, or else reported as it stands.
    """
    async with aclosing(watched(journal, record, options)) as entries:
        async for entry in entries:
            was_interrupted = fleet and record.error == INTERRUPTED and not entry.request.queued
            if record.is_stuck or (record.status in ("done", "failed") and not was_interrupted):
                break
            if entry.request.queued or is_held(entry):
                continue
            if fleet:
                with suppress(RunBusyError):
                    return await carry_on(journal, record, options, fleet=fleet)
            elif entry.status == record.status == "running":
                return replace(outcome_of(record), status="failed", error=INTERRUPTED)
            elif entry.status == record.status == "waiting":
                break
    return outcome_of(record)


async def carry_on(
    journal: Journal,
    record: RunRecord,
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
    entry = await asyncio.to_thread(journal.runs.get, record.id)
    request = entry.request
    if entry.cancelled:
        await cancel(journal, entry.id, steal=steal)
        return outcome_of(await asyncio.to_thread(journal.record, entry.id))
    if record.is_over:
        return outcome_of(record)
    require_agents(entry)
    if fleet is None and not await asyncio.to_thread(Path(request.path).exists):
        raise FleetChangedError(
            f"the fleet of {entry.id} is no longer at {request.path}; "
            "put it back to resume the run, or start a new one"
        )
    fleet = fleet or load_fleet(Path(request.path))
    require_same_grants(fleet, entry, record)
    kept = options.model if keep_model and isinstance(options.model, str) else request.model
    if record.is_stuck and not options.approver and kept == request.model:
        return outcome_of(record)
    options = replace(options, model=options.model or request.model)
    workspace = workspace or Path(request.workspace)
    async with assembled(fleet, request.agent, workspace, journal.settings, options) as team:
        if kept and kept != request.model:
            await asyncio.to_thread(journal.runs.set_model, entry.id, kept)
        return await run_with(team, journal, record, options, steal=steal)
