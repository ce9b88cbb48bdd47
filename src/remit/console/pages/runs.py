"""The list of runs, with its search and filters."""

from starlette.requests import Request
from starlette.responses import Response

from remit.console.console import Console
from remit.console.pages.addresses import number_in
from remit.console.views.excerpts import told_apart
from remit.console.views.matches import match_in
from remit.core.errors import RemitError
from remit.core.values import as_text
from remit.journal import search
from remit.journal.conversations import conversation_of

_MOST_LISTED = 50
_FIELDS = ("search", "status", "fleet", "since", "until")


def listing(console: Console, request: Request) -> Response:
    journal, before = console.journal, number_in(request, "before")
    typed = {name: text for name in _FIELDS if (text := request.query_params.get(name))}
    wanted, problem = search.RunFilter(), None
    try:
        wanted = search.read_filter(**typed)
    except RemitError as error:
        problem = str(error)
    found = (
        []
        if problem
        else search.find_runs(journal, wanted, _MOST_LISTED + 1, before=before, once=True)
    )
    entries = found[:_MOST_LISTED]
    ids = [entry.id for entry in entries]
    # A row is headed by its conversation's first message, and stands for the last that matches.
    conversations = {run: conversation_of(journal, run) for run in ids}
    firsts = [journal.runs.get(conversations[run].runs[0]) for run in ids]
    texts = {e.id: e.error or search.answer_of(journal, e.id) for e in entries if wanted.terms}
    response = console.page(
        request,
        "runs",
        entries=entries,
        tasks=told_apart([as_text(entry.request.task) for entry in firsts]),
        conversations=conversations,
        marks=search.marks_of(journal, ids),
        matches={run: match_in(text, wanted.terms) for run, text in texts.items()},
        typed=typed,
        problem=problem,
        statuses=search.STATUSES,
        fleets=search.fleet_names(journal),
        before=before,
        older=entries[-1].started if found[_MOST_LISTED:] else None,
    )
    response.status_code = 400 if problem else 200
    return response
