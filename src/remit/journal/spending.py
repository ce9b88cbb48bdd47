"""What each fleet has spent on each day, in UTC. It outlasts a prune of the runs."""

import time
from typing import NamedTuple

from remit.journal.database import Database

_DAY_SECONDS = 86_400


class Spent(NamedTuple):
    """Dollars."""

    by_fleet: float
    by_all: float


def add_spending(database: Database, run: str, at: float, dollars: float) -> None:
    database.change(
        "INSERT INTO spending SELECT fleet_id, ?, id, ? FROM runs WHERE id = ?"
        " ON CONFLICT (day, fleet, run)"
        " DO UPDATE SET dollars = spending.dollars + excluded.dollars",
        [_day_of(at), dollars, run],
    )


def spent_today(database: Database, run: str) -> Spent:
    """By the fleet to which `run` belongs, and by all fleets."""
    sql = """
        SELECT SUM(dollars) FILTER (WHERE fleet = (SELECT fleet_id FROM runs WHERE id = ?)),
            SUM(dollars)
        FROM spending WHERE day = ?"""
    ((own, everyones),) = database.query(sql, [run, _day_of(time.time())])
    return Spent(own or 0, everyones or 0)


def copy_spending(source: Database, target: Database) -> None:
    """Add to `target` the runs of today that only `source` has."""
    sql = "SELECT fleet, day, run, dollars FROM spending WHERE day = ?"
    rows = source.query(sql, [_day_of(time.time())])
    with target.transaction():
        target.insert("INSERT INTO spending VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def forget_past_spending(database: Database) -> None:
    database.change("DELETE FROM spending WHERE day < ?", [_day_of(time.time())])


def _day_of(moment: float) -> int:
    return int(moment // _DAY_SECONDS)
