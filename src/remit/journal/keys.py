"""One key starts one run, in every process that shares the journal, and also after a prune."""

from collections.abc import Callable
from typing import NamedTuple

from remit.core.values import digest
from remit.journal.events import RunStatus
from remit.journal.journal import Journal
from remit.journal.runs import RunRequest


class KeyedRun(NamedTuple):
    """`pruned_as` is the last status of a run that is no longer in the journal."""

    id: str
    is_new: bool = False
    pruned_as: RunStatus | None = None


def run_of_key(journal: Journal, request: RunRequest) -> KeyedRun | None:
    if request.key is None:
        return None
    sql = "SELECT run, ended FROM run_keys WHERE digest = ?"
    rows = journal.database.query(sql, [_digest(request)])
    return next((KeyedRun(run, False, ended) for run, ended in rows), None)


def create_once(
    journal: Journal, request: RunRequest, admit: Callable[[], None] = lambda: None
) -> KeyedRun:
    """A new run, unless the request's key has started one.

    `admit` raises to refuse a new run. No other keyed run is created between it and this one.
    """
    if request.key is None:
        return KeyedRun(journal.runs.create(request), is_new=True)
    database = journal.database
    with database.transaction():
        database.exclude_others()
        if found := run_of_key(journal, request):
            return found
        admit()
        run = journal.runs.insert(request)
        database.change("INSERT INTO run_keys VALUES (?, ?, NULL)", [_digest(request), run])
    return KeyedRun(run, is_new=True)


def _digest(request: RunRequest) -> str:
    return digest([request.fleet_id, request.trigger, request.key])
