"""Driving a leased run until it is over, or waits for a person who is not here."""

import asyncio
from contextlib import suppress

from remit.core.tasks import first_of
from remit.gate.budget import RunFailedError, over_limit
from remit.journal import events
from remit.journal.database import JournalError
from remit.journal.events import CANCELLED, INTERRUPTED
from remit.journal.runs import RunRequest
from remit.runtime.agent import loop
from remit.runtime.agent.context import AgentContext
from remit.runtime.agent.delegation import Work, begin_root
from remit.runtime.homes import home_id
from remit.runtime.run import Run
from remit.workspace.changes.records import REDO
from remit.workspace.changes.store import UNDO, Store

_LOOK_SECONDS = 0.2
# Workers and services take up their runs unasked, even one that kills each of them.
_MOST_FRUITLESS_STARTS = 5
_DEADLY = (
    f"its worker or service stopped {_MOST_FRUITLESS_STARTS} times in a row before the run got any "
    "further, so the run may be the cause, by using up memory say"
)


async def drive(run: Run, request: RunRequest, work: Work = loop.work) -> None:
    """When this returns or raises, no task of the run is left, and its last event says why."""
    try:
        finished, _ = await first_of(_with_approver(run, request, work), _until_cancelled(run))
        if not finished:
            await _stop_failed(run, CANCELLED)
            await run.recorder.lease.withdraw_approvals()
    except asyncio.CancelledError:
        # A run interrupted at a prompt still waits, and a worker or a service takes its own up.
        if run.record.status == "running" and not (request.queued or request.trigger):
            with suppress(JournalError):
                await _stop_failed(run, INTERRUPTED)
        raise
    except Exception as raised:
        error = _cause(raised)
        if isinstance(error, JournalError):
            raise error from None
        known = isinstance(error, RunFailedError)
        await _stop_failed(run, str(error) if known else f"Remit broke: {error!r}")
        if not known:
            raise


async def _until_cancelled(run: Run) -> None:
    """Keep the lease, and take in what other processes write: answers, or a cancellation."""
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if not await run.recorder.lease.keep():
            return
        if run.recorder.waiting:
            await run.answers.collect()


async def _with_approver(run: Run, request: RunRequest, work: Work) -> None:
    if approver := run.options.approver:
        await first_of(_work(run, request, work), run.answers.ask(approver))
    else:
        await _work(run, request, work)


async def _work(run: Run, request: RunRequest, work: Work) -> None:
    earlier = [record.root for record in run.recorder.earlier if record.root]
    while True:
        undone = bool(earlier or run.record.root) and await asyncio.to_thread(_was_undone, run)
        run.write(events.Began("", request.agent, home_id(run.team.settings.home), undone))
        run.recorder.settle_interrupted(run.team.settings.home)
        is_unattended = request.queued or request.trigger
        if is_unattended and run.record.fruitless_starts > _MOST_FRUITLESS_STARTS:
            raise RunFailedError(_DEADLY)
        if work is loop.work:
            await run.team.refresh()
        member = run.team.members[request.agent]
        root = run.record.root or begin_root(run, request)
        try:
            async with asyncio.timeout(run.budget.seconds_left()):
                await work(AgentContext(run, member, root, earlier))
        except TimeoutError:
            raise over_limit("seconds", run.team.fleet.limits.seconds) from None
        if run.budget.failure:
            raise run.budget.failure
        if end := root.returned:
            output = end.answer if end.status == "done" else None
            run.write(events.Stopped("", request.agent, end.status, output, end.error))
        else:
            run.write(events.Stopped("", request.agent, "waiting"))
        await run.recorder.lease.sync()
        if root.returned or not await run.answers.can_go_on():
            return


def _was_undone(run: Run) -> bool:
    """Whether an undo or a redo has changed something since the conversation last went on."""
    records, store = (*run.recorder.earlier, run.record), Store(run.team.settings.home)
    since = max(record.began.at for record in records if record.began and record.root)
    found = (each for r in records for call in (UNDO, REDO) for each in store.records(r.id, call))
    return any(each.at > since and (each.steps or each.git) for each in found)


async def _stop_failed(run: Run, error: str) -> None:
    run.recorder.settle_interrupted(run.team.settings.home)
    agent = run.record.root.agent if run.record.root else ""
    run.write(events.Stopped("", agent, "failed", None, error, run.budget.failures))
    await run.recorder.lease.sync()


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
