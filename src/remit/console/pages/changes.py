"""The page of a run's changes to files, with Apply and Undo."""

import threading
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.audit import changes
from remit.console.console import Console
from remit.console.pages.addresses import raw_part
from remit.core.errors import RemitError
from remit.core.values import digest

_DONE = {"apply": "applied", "undo": "undone"}
_STALE = "The changes are no longer those that you saw. Review them again."
_ACTING = threading.Lock()


class Report(NamedTuple):
    status: str
    headline: str
    lines: list[str]
    changed: bool = False


def detail(console: Console, request: Request) -> Response:
    with console.watcher.read(request.path_params["run"]) as run:
        entry, is_held = run.entry, run.is_held
    diff = changes.diff(console.journal, entry.id)
    if "raw" in request.query_params:
        applied = request.query_params.get("of") == "applied"
        text = raw_part(request, diff.applied if applied else diff.unapplied)
        return console.page(request, "raw", text=text, back=f"/runs/{entry.id}/changes")
    return console.page(
        request,
        "changes",
        entry=entry,
        is_held=is_held,
        diff=diff,
        seen=_digest(diff),
        report=console.reports.get(request.query_params.get("report", "")),
    )


def act(console: Console, request: Request) -> Response:
    run, form = console.journal.runs.get(request.path_params["run"]).id, request.state.form
    if form.get("action") not in _DONE:
        raise HTTPException(400, "The action must be apply or undo.")
    key = digest([run, form["action"], form.get("seen")])[:16]
    # The same form may come twice, from a double click or a second tab. If the first one has
    # changed the files, its report stands.
    with _ACTING:
        earlier = console.reports.get(key)
        if form.get("seen") == _digest(changes.diff(console.journal, run)):
            console.reports[key] = _done(console, run, form["action"])
        elif not (isinstance(earlier, Report) and earlier.changed):
            console.reports[key] = Report(
                "failed", f"Nothing was {_DONE[form['action']]}.", [_STALE]
            )
    return console.redirect(f"/runs/{run}/changes?report={key}")


def _done(console: Console, run: str, action: str) -> Report:
    perform, done = changes.apply if action == "apply" else changes.undo, _DONE[action]
    try:
        outcome = perform(console.journal, run)
    except RemitError as error:
        return Report("failed", f"Nothing was {done}.", [str(error)])
    changed = bool(outcome.changed)
    if outcome.refused:
        amount = "Not everything" if changed else "Nothing"
        return Report("failed", f"{amount} was {done}.", outcome.lines(), changed)
    return Report("done", f"{done.capitalize()}.", outcome.lines(), changed)


def _digest(diff: changes.Diff) -> str:
    return digest([diff.applied, diff.unapplied, diff.undone])
