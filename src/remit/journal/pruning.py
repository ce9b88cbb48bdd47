"""Deleting whole runs from the journal."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from remit.journal.database import Database
from remit.journal.events import ROOT
from remit.journal.holders import is_held
from remit.journal.runs import Runs
from remit.journal.spending import forget_past_spending
from remit.journal.sqlite import Sqlite

_BY_RUN = ("events", "approvals", "changes", "unsettled", "denials", "run_images", "run_texts")


class Standing(NamedTuple):
    """A run has `ended` when nothing can carry it on. It may still be followed up."""

    run: str
    updated: float
    ended: bool
    continues: str | None


def standings(database: Database) -> list[Standing]:
    """Every run, newest first, so that a follow-up comes before the run that it continues."""
    sql = f"""
        SELECT id, updated, status = 'done' OR status = 'failed' AND (cancelled = 1 OR EXISTS (
            SELECT 1 FROM events WHERE run = runs.id AND type = 'returned' AND events.id = '{ROOT}'
        )), continues FROM runs ORDER BY started DESC"""
    return [Standing(run, at, bool(ended), of) for run, at, ended, of in database.query(sql)]


def untouched(database: Database, runs: Sequence[Standing]) -> list[str]:
    """Those of `runs`, newest first, that nobody has resumed or followed up meanwhile."""
    found: list[str] = []
    for run, updated, _, _ in runs:
        now = database.query("SELECT updated FROM runs WHERE id = ?", [run])
        followers = database.query("SELECT id FROM runs WHERE continues = ?", [run])
        if now == [(updated,)] and all(follower in found for (follower,) in followers):
            found.append(run)
    return found


def delete_runs(database: Database, runs: Sequence[str]) -> None:
    marks = ", ".join("?" * len(runs))
    with database.transaction():
        status = "SELECT status FROM runs WHERE id = run_keys.run"
        database.change(f"UPDATE run_keys SET ended = ({status}) WHERE run IN ({marks})", runs)
        forget_past_spending(database)
        for table in _BY_RUN:
            database.change(f"DELETE FROM {table} WHERE run IN ({marks})", runs)
        database.change(f"DELETE FROM runs WHERE id IN ({marks})", runs)
        database.change("DELETE FROM images WHERE digest NOT IN (SELECT digest FROM run_images)")


def shrink(database: Database) -> None:
    """Give the space back. PostgreSQL sees to that itself."""
    if isinstance(database, Sqlite):
        database.change("VACUUM")
        database.query("PRAGMA wal_checkpoint(TRUNCATE)")


def is_in_use(database: Database) -> bool:
    """Whether any process holds a run."""
    held = "status IN ('running', 'waiting') AND holder IS NOT NULL"
    return any(map(is_held, Runs(database).select(held, [], most=sys.maxsize)))
