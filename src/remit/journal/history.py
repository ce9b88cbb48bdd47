"""Reading a small part of the journal, without rebuilding whole runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from remit.core.messages import Call
from remit.journal import codec
from remit.journal.events import ROOT, Delegated, Event, Replied
from remit.journal.journal import Journal
from remit.journal.runs import RunRequest, request_from
from remit.journal.writes import JOB_KEY, delegation_of, path_key

E = TypeVar("E", bound=Event)


def events_about(journal: Journal, run: str, kind: type[E], ids: Sequence[str]) -> list[E]:
    """The events of one kind about these calls or delegations, in order."""
    marks = ", ".join("?" * len(ids))
    sql = f"SELECT data FROM events WHERE run = ? AND type = ? AND id IN ({marks}) ORDER BY seq"
    rows = journal.database.query(sql, [run, codec.TYPE_NAMES[kind], *ids])
    return [cast(E, codec.decode(data)) for (data,) in rows]


def events_of(journal: Journal, run: str, kind: type[E]) -> list[E]:
    """All the run's events of one kind, in order."""
    sql = "SELECT data FROM events WHERE run = ? AND type = ? ORDER BY seq"
    rows = journal.database.query(sql, [run, codec.TYPE_NAMES[kind]])
    return [cast(E, codec.decode(data)) for (data,) in rows]


def chain_of(journal: Journal, run: str, delegation: str) -> list[Delegated]:
    """The delegations from the root down to this one."""
    parts = delegation.split(".")
    ids = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return events_about(journal, run, Delegated, ids)


def request_of(journal: Journal, run: str) -> RunRequest:
    """With the workspace in which it ran, which a queued run may have left to its worker."""
    request = journal.runs.get(run).request
    if not request.workspace and (roots := chain_of(journal, run, ROOT)):
        return replace(request, workspace=roots[0].workspace)
    return request


def fleets_run(journal: Journal) -> dict[str, RunRequest]:
    """One request of each fleet that has run, by the key that `runs.path` holds."""
    sql = """
        SELECT path, request FROM runs
        WHERE id IN (SELECT MIN(id) FROM runs WHERE path IS NOT NULL GROUP BY path)"""
    return {key: request_from(request) for key, request in journal.database.query(sql)}


def paths_with_id(journal: Journal, fleet_id: str) -> set[str]:
    """The keys of the paths at which a fleet with this id has run."""
    sql = "SELECT DISTINCT path FROM runs WHERE fleet_id = ?"
    return {key for (key,) in journal.database.query(sql, [fleet_id])}


def call_of(journal: Journal, run: str, call: str) -> Call:
    turns = events_about(journal, run, Replied, [delegation_of(call)])
    return next(made for turn in turns for made in turn.reply.calls if made.id == call)


def runs_at(journal: Journal, fleet_key: str) -> list[str]:
    """The ids of a fleet's runs. `fleet_key` is the `path_key` of its path."""
    sql = "SELECT id FROM runs WHERE path = ?"
    return [run for (run,) in journal.database.query(sql, [fleet_key])]


def follow_ups(journal: Journal, run: str) -> list[str]:
    sql = "SELECT id FROM runs WHERE continues = ? ORDER BY started"
    return [later for (later,) in journal.database.query(sql, [run])]


def runs_with_unreported_calls(journal: Journal) -> list[str]:
    """The runs with a job, or with a call that was interrupted or may still be running."""
    sql = """
        SELECT id FROM runs WHERE status IN ('running', 'waiting')
        UNION SELECT run FROM unsettled WHERE path = ?
        UNION SELECT run FROM events
        WHERE type = 'ended' AND status <> 'done' AND status = 'unknown'"""
    return [run for (run,) in journal.database.query(sql, [JOB_KEY])]


def writes_to(journal: Journal, keys: Collection[str]) -> list[tuple[str, str, str, float]]:
    """The `path_key`, run, call and time of each write, finished or not, to these paths.

    A command that has not finished may have written anywhere, so it is listed with an empty key.
    """
    marks = ", ".join("?" * len(keys))
    sql = f"""
        SELECT path, run, call, at FROM changes WHERE path IN ({marks})
        UNION ALL SELECT path, run, call, at FROM unsettled WHERE path IN ({marks}, '')"""
    return journal.database.query(sql, [*keys, *keys])


def last_run_to_change(journal: Journal, path: str) -> str | None:
    sql = "SELECT run FROM changes WHERE path = ? ORDER BY at DESC LIMIT 1"
    return next((run for (run,) in journal.database.query(sql, [path_key(path)])), None)
