"""`remit worker`: carries on the queued runs of the fleets that it was started with."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from remit.core.errors import RemitError
from remit.core.settings import Settings
from remit.core.text import visible
from remit.fleet.load import reloaded
from remit.fleet.places import workspace_of
from remit.fleet.values import Fleet
from remit.journal.database import JournalError
from remit.journal.fleets import claim_id
from remit.journal.journal import Journal, open_journal
from remit.journal.lease import RunBusyError
from remit.models.specs import check_model
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.dispatcher import MOST_REFUSALS, Dispatcher, give_up, require_distinct
from remit.runtime.options import Options
from remit.serving import queue
from remit.serving.workflow import CARRY_ON, RunWorkflow

_BEAT_SECONDS = 2.0


class FleetWorker:
    def __init__(
        self, fleet: Fleet, workspace: Path | None, settings: Settings, options: Options
    ) -> None:
        self._settings = settings
        self._fleet = fleet
        self._workspace = workspace
        self._options = options

    @activity.defn(name=CARRY_ON)
    async def carry_on(self, run: str) -> str:
        beating = asyncio.create_task(_beat())
        try:
            with await asyncio.to_thread(open_journal, self._settings) as journal:
                status = await self._carry_on(journal, run, activity.info().attempt)
        except (RemitError, asyncio.CancelledError) as error:
            reason = str(error) if isinstance(error, RemitError) else "this worker has to let go"
            self._options.notify(f"{run} goes back to the queue: {reason}")
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(visible(reason), category=benign) from None
        finally:
            beating.cancel()
        self._options.notify(f"{run}: {status}")
        return status

    async def _carry_on(self, journal: Journal, run: str, attempt: int) -> str:
        try:
            request = (await asyncio.to_thread(journal.runs.get, run)).request
        except JournalError:
            raise
        except RemitError:
            return "pruned"
        try:
            fleet = self._fleet = await asyncio.to_thread(reloaded, self._fleet)
            workspace = self._workspace_for(fleet, request.workspace)
            # Temporal tries again only after it has given up on the earlier holder.
            outcome = await runs.carry_on(
                journal,
                await asyncio.to_thread(journal.record, run),
                self._options,
                fleet=fleet,
                workspace=workspace,
                steal=attempt > 1,
            )
        except (JournalError, RunBusyError):
            raise
        except Exception as error:
            if attempt < MOST_REFUSALS:
                raise
            known = isinstance(error, RemitError)
            reason = f"the worker refused the run: {error}" if known else f"Remit broke: {error!r}"
            await give_up(journal, run, reason, self._options, steal=True)
            return "failed"
        return outcome.status

    def _workspace_for(self, fleet: Fleet, named: str) -> Path:
        """Whoever submits a run may narrow the worker's workspace, but not leave it."""
        own = workspace_of(fleet, self._workspace)
        workspace = Path(named).resolve() if named else own
        if not workspace.is_relative_to(own):
            raise RemitError(f"{named} is outside this worker's workspace, {own}")
        return workspace


async def serve(
    fleets: Sequence[Fleet], workspace: Path | None, most: int, settings: Settings, options: Options
) -> None:
    """Serve until cancelled. The runs in hand then go back to the queue."""
    # A worker that can start no run would take them all the same, and fail them.
    if isinstance(options.model, str):
        check_model(options.model, settings.environment)
    for folder in (workspace_of(fleet, workspace) for fleet in fleets):
        if not folder.is_dir():
            raise RemitError(f"the workspace {folder} is not a folder; name one that exists")
    client = await queue.connect()
    async with AsyncExitStack() as stack:
        journal = stack.enter_context(open_journal(settings))
        # Answers and deliveries are only written to the journal. This tells Temporal of them.
        hand_over = partial(queue.hand_over, client)
        dispatcher = Dispatcher(journal, options, hand_over, fleets, queued=True)
        names = [queue.task_queue(journal, claim_id(journal, f), str(f.path)) for f in fleets]
        require_distinct([name.split("/", 2)[2] for name in names])
        for fleet, name in zip(fleets, names, strict=True):
            worker = Worker(
                client,
                task_queue=name,
                workflows=[RunWorkflow],
                activities=[FleetWorker(fleet, workspace, settings, options).carry_on],
                max_concurrent_activities=most,
                max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
            )
            await stack.enter_async_context(worker)
        options.notify(f"serving {', '.join(fleet.name for fleet in fleets)}")
        await dispatcher.serve()


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(_BEAT_SECONDS)
