"""The page of one run."""

import asyncio
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.audit.changes import call_patch
from remit.console.console import Console
from remit.console.pages.addresses import number_in, raw_part
from remit.console.views import timeline as timelines
from remit.console.views.side_effects import side_effects_of
from remit.console.views.text import ago
from remit.console.watching import WatchedRun
from remit.journal.conversations import conversation_of
from remit.journal.events import Act
from remit.journal.images import load_image
from remit.journal.record import CallRecord
from remit.journal.search import marks_of
from remit.runtime.lifecycle import holding

# Unlike SVG, these cannot hold a script.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_ONLY_CALL = ("d0", "c0.1")


def detail(console: Console, request: Request) -> Response:
    """Only the delegations and calls that `open` names are rendered in full."""
    query = request.query_params
    narrow, first = query.get("only") == "attention", int(number_in(request, "from"))
    with console.watcher.read(request.path_params["run"]) as run:
        entry, timeline = run.entry, timelines.Timeline(run, narrow=narrow, first=first)
        state: dict[str, Any] = {
            "status": console.shown_status(run),
            "stalled": console.is_stalled(run),
        }
        state["thread"] = conversation_of(console.journal, entry.id).runs
        is_one_command = entry.request.driver == "exec"
        return console.page(
            request,
            "run",
            version=(run.seq, timeline.seconds, state, entry.resume_error, ago(entry.started)),
            run=run,
            costly=lambda: {
                "marks": marks_of(console.journal, [entry.id])[entry.id],
                "effects": side_effects_of(console.journal, entry.id),
                "approvals": console.journal.approvals.pending(entry.id),
            },
            timeline=timeline,
            opened={*query.getlist("open"), *(_ONLY_CALL if is_one_command else ())},
            most_rows=timelines.MOST_ROWS,
            patch_of=lambda made: _patch_of(console, made),
            pictures=_PICTURES,
            **state,
        )


def call(console: Console, request: Request) -> Response:
    """Leads to the call on its run's page, or with `raw` shows what it changed."""
    with console.watcher.read(request.path_params["run"]) as run:
        found, here = _call(run, request), f"/runs/{run.entry.id}"
        if "raw" in request.query_params:
            text = raw_part(request, _patch_of(console, found))
            return console.page(request, "raw", text=text, back=f"{here}/calls/{found.id}")
        delegation, target = found.child or found.delegation, found.child or found
        row = list(delegation.chain[0].walk()).index(delegation)
    first = row - row % timelines.MOST_ROWS
    opened = "&".join(f"open={part}" for part in dict.fromkeys([delegation.id, target.id]))
    return console.redirect(f"{here}?{f'from={first}&' if first else ''}{opened}#{target.id}")


def image(console: Console, request: Request) -> Response:
    with console.watcher.read(request.path_params["run"]) as run:
        ended, index = _call(run, request).ended, request.path_params["index"]
    named = ended.images[index : index + 1] if ended else ()
    found = load_image(console.journal.database, named[0]) if named else None
    if not found or found.media_type not in _PICTURES:
        raise HTTPException(404, "The journal has no such picture.")
    return Response(found.data, media_type=found.media_type)


def _patch_of(console: Console, made: CallRecord) -> str:
    delegation = made.delegation
    return call_patch(console.journal, delegation.run.id, made.id, delegation.began.workspace)


def _call(run: WatchedRun, request: Request) -> CallRecord:
    if found := run.record.calls.get(request.path_params["call"]):
        return found
    raise HTTPException(404, "The run has no such call.")


async def cancel(console: Console, request: Request) -> Response:
    run = await asyncio.to_thread(_noted, console, request, "cancelled", lambda run: run.is_open)
    await holding.cancel(console.journal, run)
    # Its holder may stop as waiting before it sees the mark.
    console.dispatcher.wake(run)
    return _back(console, request, run)


async def resume(console: Console, request: Request) -> Response:
    run = await asyncio.to_thread(_noted, console, request, "resumed", console.is_stalled)
    console.dispatcher.wake(run, insist=True)
    return _back(console, request, run)


def _noted(
    console: Console, request: Request, act: Act, has_effect: Callable[[WatchedRun], bool]
) -> str:
    """Record who acts on the run, unless they come too late to change it. Returns its id."""
    with console.watcher.read(request.path_params["run"]) as run:
        if has_effect(run):
            console.journal.note_act(run.entry.id, act, request.state.visitor.person)
        return run.entry.id


def _back(console: Console, request: Request, run: str) -> Response:
    """To the page that held the form: the Inbox, an approval's, or else the run's."""
    back = request.state.form.get("back", "")
    if back == "inbox":
        return console.redirect("/")
    return console.redirect(f"/approvals/{back}" if back.isalnum() else f"/runs/{run}")
