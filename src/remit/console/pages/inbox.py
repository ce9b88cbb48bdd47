"""The Inbox: all that needs a person, and what came of the latest answers."""

import time

from starlette.requests import Request
from starlette.responses import Response

from remit.console.console import Console
from remit.console.views.calls import call_excerpts
from remit.console.views.excerpts import told_apart
from remit.console.views.outcomes import CallOutcome, outcome_of
from remit.console.views.text import ago
from remit.core.values import as_text
from remit.journal.approvals import Approval
from remit.journal.events import Answered
from remit.journal.search import RunFilter, answers_since, failed_since, find_runs, pending_ids

_MOST_PENDING, _MOST_STALLED, _MOST_ANSWERED, _MOST_FAILED = 200, 50, 20, 40
_DAY = 86_400


def inbox(console: Console, request: Request) -> Response:
    journal = console.journal
    order, stalled = pending_ids(journal), console.stalled()
    answers = answers_since(journal, since := time.time() - _DAY)
    latest, earlier = answers[:_MOST_ANSWERED], answers[_MOST_ANSWERED:]
    failed = failed_since(journal, since) if earlier else set()
    kept = [answer for answer in earlier if answer.approval in failed][:_MOST_FAILED]
    answered = _outcomes(console, [*latest, *kept])
    is_new = not find_runs(journal, RunFilter(), 1)

    def rows() -> dict[str, object]:
        pending = [journal.approvals.get(approval) for _, approval in order[:_MOST_PENDING]]
        entries = {run: journal.runs.get(run) for run in {approval.run for approval in pending}}
        entries |= {entry.id: entry for entry in stalled[:_MOST_STALLED]}
        tasks = told_apart([as_text(entry.request.task) for entry in entries.values()])
        return {
            "pending": pending,
            "entries": entries,
            "tasks": dict(zip(entries, tasks, strict=True)),
            "excerpts": call_excerpts([each for each, _ in answered]) | call_excerpts(pending),
        }

    version = (
        [(approval, ago(at)) for at, approval in order],
        [(entry.id, entry.updated, entry.resume_error, ago(entry.updated)) for entry in stalled],
        [(each.id, outcome, each.answered and ago(each.answered.at)) for each, outcome in answered],
        len(answers),
        is_new,
    )
    return console.page(
        request,
        "inbox",
        version=version,
        costly=rows,
        more_pending=len(order[_MOST_PENDING:]),
        stalled=stalled[:_MOST_STALLED],
        more_stalled=len(stalled[_MOST_STALLED:]),
        answered=answered,
        more_answered=len(earlier) - len(kept),
        is_new=is_new,
    )


def _outcomes(console: Console, answers: list[Answered]) -> list[tuple[Approval, CallOutcome]]:
    found = []
    for answer in answers:
        approval = console.journal.approvals.get(answer.approval)
        with console.watcher.read(approval.run) as run:
            found.append((approval, outcome_of(approval, run)))
    return found
