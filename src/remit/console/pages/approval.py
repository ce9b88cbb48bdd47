"""The page on which one approval or question is read and answered.

Each has a page of its own, so that no update can move another call under the pointer.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from remit.console.console import Console
from remit.console.pages.addresses import raw_part
from remit.console.views.outcomes import outcome_of
from remit.console.views.text import ago
from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.people import Person
from remit.core.text import visible
from remit.fleet.load import read_fleet
from remit.journal.approvals import AlreadyAnsweredError, Approval, NotAnApproverError
from remit.journal.fleets import is_run_of
from remit.journal.review import meant, options_of, review_of
from remit.journal.search import marks_of, pending_ids
from remit.policy.approvers import in_words, lists_for, may_answer

_STATUSES = {AlreadyAnsweredError: 409, NotAnApproverError: 403}


class Place(NamedTuple):
    """Where an approval stands among those that wait. `number` counts from 1."""

    number: int
    waiting: int
    previous: str | None
    following: str | None


def detail(console: Console, request: Request) -> Response:
    """With `live` in the address, only the parts that can change are rendered."""
    found = console.journal.approvals.get(request.path_params["approval"])
    if "raw" in request.query_params:
        text = raw_part(request, review_of(console.journal, found).patch or "")
        return console.page(request, "raw", text=text, back=f"/approvals/{found.id}")
    with console.watcher.read(found.run) as run:
        state: dict[str, Any] = {
            "status": console.shown_status(run),
            "stalled": console.is_stalled(run),
            "marks": marks_of(console.journal, [found.run])[found.run],
            "outcome": None if found.status == "pending" else outcome_of(found, run),
            "place": _place(console, found),
        }
        when = found.answered and ago(found.answered.at)
        return console.page(
            request,
            "question" if found.is_question else "approval",
            version=(state, when, run.entry.error, run.entry.resume_error),
            costly=lambda: {"review": review_of(console.journal, found)},
            approval=found,
            call=run.record.calls[found.asked.id],
            options=options_of(found),
            run=run,
            live="live" in request.query_params,
            **state,
        )


def _place(console: Console, found: Approval) -> Place:
    order, own = pending_ids(console.journal), (found.asked.at, found.id)
    before, after = order[: bisect_left(order, own)], order[bisect_right(order, own) :]
    return Place(
        len(before) + 1,
        len(order),
        before[-1][1] if before else None,
        after[0][1] if after else None,
    )


async def answer(console: Console, request: Request) -> Response:
    """A refusal is plain text, which the page shows above what the person typed."""
    found = await asyncio.to_thread(console.journal.approvals.get, request.path_params["approval"])
    try:
        await asyncio.to_thread(
            _record, console, found, request.state.form, request.state.visitor.person
        )
    except RemitError as error:
        status = _STATUSES.get(type(error), 400)
        return PlainTextResponse(f"Your answer was not recorded: {visible(str(error))}.", status)
    console.dispatcher.wake(found.run)
    return console.redirect(f"/approvals/{found.id}")


def _record(console: Console, found: Approval, form: Mapping[str, str], by: Person) -> Approval:
    """Nothing that the person typed is dropped: it is part of the answer, or that is refused."""
    _require_present_approver(console, found, by)
    approvals = console.journal.approvals
    given = form.get("answer", "")
    typed = form.get("text", "").replace("\r\n", "\n").strip()
    options = {f"option-{n}": option for n, option in enumerate(options_of(found), 1)}
    if given == "reject":
        found = approvals.answer(found.id, approved=False, by=by, reason=typed or None)
        if typed and (first := found.answered) and first.reason != Masks().hide(typed):
            raise AlreadyAnsweredError(f"{found.id} was already rejected by {first.by}")
        return found
    if given == "reply" and found.is_question:
        if not typed:
            raise RemitError("it is empty; write one, or decline")
        return approvals.reply(found.id, meant(found, typed), by=by)
    if given in options:
        if typed and meant(found, typed) != options[given]:
            raise RemitError("you also wrote one of your own; send that, or clear it first")
        return approvals.reply(found.id, options[given], by=by)
    if given == "approve" and not found.is_question:
        if typed:
            raise RemitError("you wrote a reason, which only a rejection has; clear it to approve")
        return approvals.answer(found.id, approved=True, by=by, reason=None)
    raise RemitError("the page offers no such answer")


def _require_present_approver(console: Console, found: Approval, by: Person) -> None:
    """An approval has the lists of the time when it was asked, and the fleet may have changed."""
    with console.watcher.read(found.run) as run:
        request, is_paused = run.entry.request, bool(run.record.calls[found.asked.id].paused)
    path = next((f.path for f in console.fleets if is_run_of(request, f)), Path(request.path))
    if agent := read_fleet(path).fleet.agents.get(found.agent):
        lists = lists_for(agent.grant.approvers, found.tool, keeps_changes=is_paused)
        if may_answer(by, found.asked.approvers) and not may_answer(by, lists):
            raise NotAnApproverError(
                f"{by.name} cannot answer {found.id}: only {in_words(lists)} may answer"
            )
