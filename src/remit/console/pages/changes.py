"""The page of a run's changes to files, with Apply and Undo."""

import threading
from dataclasses import replace
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.audit import changes
from remit.console.console import Console
from remit.console.pages.addresses import raw_part
from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.values import digest
from remit.journal.events import Act

_DONE: dict[str, Act] = {"apply": "applied", "undo": "undone"}
_STALE = "The changes are no longer those that you saw. Review them again."
_ACTING = threading.Lock()


class Receipt(NamedTuple):
    """`after` is the digest of the run's changes once this was done."""

    status: str
    headline: str
    lines: list[str]
    changed: bool = False
    after: str = ""


def detail(console: Console, request: Request) -> Response:
    journal = console.journal
    with console.watcher.read(request.path_params["run"]) as run:
        entry, progress, is_held = run.entry, run.seq, run.is_held
    if "raw" in request.query_params:
        diff = _masked(changes.diff(journal, entry.id))
        applied = request.query_params.get("of") == "applied"
        text = raw_part(request, diff.applied if applied else diff.unapplied)
        return console.page(request, "raw", text=text, back=f"/runs/{entry.id}/changes")

    def patches() -> dict[str, object]:
        diff = changes.diff(journal, entry.id)
        report = console.reports.get(request.query_params.get("report", ""))
        # A report is shown only for as long as the changes are as it left them.
        current = isinstance(report, Receipt) and report.after == _digest(diff)
        return {"diff": _masked(diff), "seen": _digest(diff), "report": report if current else None}

    summary = changes.summary(journal, entry.id)
    waits = (summary.waiting or summary.waiting_git) and not is_held
    obstacles = changes.obstacles(journal, entry.id) if waits else []
    return console.page(
        request,
        "changes",
        version=(progress, is_held, summary, obstacles),
        costly=patches,
        entry=entry,
        is_held=is_held,
        obstacles=obstacles,
    )


def act(console: Console, request: Request) -> Response:
    run, form = console.journal.runs.get(request.path_params["run"]).id, request.state.form
    if form.get("action") not in _DONE:
        raise HTTPException(400, "The action must be apply or undo.")
    key = digest([run, form["action"], form.get("seen")])[:16]
    # The same form may come twice, from a double click or a second tab. If the first one has
    # changed the files, its report stands.
    with _ACTING:
        report = console.reports.get(key)
        if form.get("seen") == _digest(changes.diff(console.journal, run)):
            report = _done(console, run, form["action"])
            if report.changed:
                console.journal.note_act(run, _DONE[form["action"]], request.state.visitor.person)
        elif not (isinstance(report, Receipt) and report.changed):
            report = Receipt("failed", f"Nothing was {_DONE[form['action']]}.", [_STALE])
        else:
            return console.redirect(f"/runs/{run}/changes?report={key}")
        console.reports[key] = report._replace(after=_digest(changes.diff(console.journal, run)))
    return console.redirect(f"/runs/{run}/changes?report={key}")


def _done(console: Console, run: str, action: str) -> Receipt:
    perform, done = changes.apply if action == "apply" else changes.undo, _DONE[action]
    try:
        outcome = perform(console.journal, run)
    except RemitError as error:
        return Receipt("failed", f"Nothing was {done}.", [str(error)])
    changed = bool(outcome.changed or outcome.git)
    if outcome.failed:
        amount = "Not everything" if changed else "Nothing"
        return Receipt("failed", f"{amount} was {done}.", outcome.lines(), changed)
    return Receipt("done", f"{done.capitalize()}.", outcome.lines(), changed)


def _masked(diff: changes.Diff) -> changes.Diff:
    """A patch comes from the files and not from the journal, so its keys are still in it."""
    hide = Masks().hide
    return replace(diff, applied=hide(diff.applied), unapplied=hide(diff.unapplied))


def _digest(diff: changes.Diff) -> str:
    return digest([diff.applied, diff.unapplied, diff.undone, diff.git, diff.unapplied_git])
