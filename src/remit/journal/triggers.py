"""What the journal knows of a fleet's triggers."""

from remit.journal.journal import Journal
from remit.journal.runs import RunRequest

_OF_TRIGGER = "FROM runs WHERE fleet_id = ? AND started_by = ?"


def runs_since(journal: Journal, request: RunRequest, since: float) -> int:
    """How many runs the trigger of `request` has started."""
    sql = f"SELECT COUNT(*) {_OF_TRIGGER} AND started > ?"
    return int(journal.database.query(sql, [request.fleet_id, request.trigger, since])[0][0])


def open_run(journal: Journal, request: RunRequest) -> str | None:
    """A run of the trigger of `request` that has not ended."""
    sql = f"SELECT id {_OF_TRIGGER} AND status IN ('queued', 'running', 'waiting') LIMIT 1"
    rows = journal.database.query(sql, [request.fleet_id, request.trigger])
    return next((run for (run,) in rows), None)


def served_until(journal: Journal, schedule: str, now: float) -> float:
    """The time up to which a schedule's ticks are dealt with. A new schedule begins `now`."""
    database = journal.database
    database.change("INSERT INTO schedules VALUES (?, ?) ON CONFLICT DO NOTHING", [schedule, now])
    return float(database.query("SELECT since FROM schedules WHERE digest = ?", [schedule])[0][0])


def mark_served(journal: Journal, schedule: str, since: float, until: float) -> None:
    """This changes nothing if another process has moved on from `since`."""
    sql = "UPDATE schedules SET since = ? WHERE digest = ? AND since = ?"
    journal.database.change(sql, [until, schedule, since])


def forget_schedule(journal: Journal, schedule: str) -> None:
    """If it is put back, it is owed no ticks for its absence."""
    journal.database.change("DELETE FROM schedules WHERE digest = ?", [schedule])
