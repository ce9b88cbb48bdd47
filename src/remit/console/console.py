"""What the pages share, and how one is rendered."""

from collections.abc import Callable, Mapping, Sequence

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from remit.console.guard import Door
from remit.console.views import text
from remit.console.views.markdown import formatted
from remit.console.views.patch import shown_patch
from remit.console.watching import WatchedRun, Watcher
from remit.core.text import counted
from remit.core.values import digest
from remit.fleet.values import Fleet
from remit.journal.journal import Journal
from remit.journal.runs import RunEntry
from remit.journal.search import pending_ids, stalled_runs, status_of
from remit.journal.summaries import (
    arguments_line,
    arguments_text,
    command_of,
    exchange_line,
    job_line,
)
from remit.journal.writes import path_key
from remit.policy.approvers import may_answer
from remit.runtime.lifecycle.dispatcher import Dispatcher

_FILTERS = (
    *(text.ago, text.as_shown, text.dollars, text.duration, text.exact, text.flagged, text.line),
    *(text.moment, text.number, text.what_was_kept, formatted, shown_patch),
    *(exchange_line, job_line, may_answer),
    *(arguments_line, arguments_text, command_of, counted, text.mark_texts, path_key, status_of),
)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("remit.console"),
    autoescape=True,
    finalize=text.shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update({function.__name__: function for function in _FILTERS})


class Console:
    """`fleets` are those named at the start; the journal's runs name more.

    `reports` holds what Apply and Undo did, by a key that the following page is given.
    """

    def __init__(
        self,
        journal: Journal,
        door: Door,
        fleets: Sequence[Fleet],
        dispatcher: Dispatcher,
    ) -> None:
        self.journal = journal
        self.door = door
        self.fleets = fleets
        self.watcher = Watcher(journal)
        self.dispatcher = dispatcher
        self.reports: dict[str, object] = {}

    def page(
        self,
        request: Request,
        name: str,
        *,
        version: object = None,
        costly: Callable[[], Mapping[str, object]] = dict,
        **values: object,
    ) -> Response:
        """Blocks. A poll that already has this `version` is answered without rendering.

        `costly` gives more values, and is called only if the page is rendered.
        """
        waiting = len(pending_ids(self.journal)) + len(self.stalled())
        if version is None:
            return self.render(request, name, waiting=waiting, **values, **costly())
        tag = f'"{digest([repr(version), waiting, request.url.query])[:32]}"'
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304)
        response = self.render(request, name, waiting=waiting, tag=tag, **values, **costly())
        response.headers["ETag"] = tag
        return response

    def render(self, request: Request, name: str, **values: object) -> Response:
        template = _TEMPLATES.get_template(f"{name}.html")
        person, csrf = request.state.visitor
        return HTMLResponse(template.render(values, base=self.door.base, person=person, csrf=csrf))

    def redirect(self, path: str) -> Response:
        return RedirectResponse(self.door.base + path, 303)

    def stalled(self) -> list[RunEntry]:
        return [entry for entry in stalled_runs(self.journal) if not self.dispatcher.busy(entry.id)]

    def is_stalled(self, run: WatchedRun) -> bool:
        return run.can_resume and not self.dispatcher.busy(run.entry.id)

    def shown_status(self, run: WatchedRun) -> str:
        starting = run.can_resume and self.dispatcher.busy(run.entry.id)
        return "resuming" if starting else run.status
