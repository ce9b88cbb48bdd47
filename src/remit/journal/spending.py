"""What each fleet has spent on each day, in UTC. It outlasts a prune of the runs."""

import time

from remit.journal.database import Database

_DAY_SECONDS = 86_400


def add_spending(database: Database, run: str, at: float, dollars: float) -> None:
    database.change(
        "INSERT INTO spending SELECT fleet, ?, id, ? FROM runs WHERE id = ?"
        " ON CONFLICT (fleet, day, run)"
        " DO UPDATE SET dollars = spending.dollars + excluded.dollars",
        [_day_of(at), dollars, run],
    )


def spent_today(database: Database, run: str) -> float:
    """By all runs of the fleet to which `run` belongs."""
    sql = """
        SELECT SUM(dollars) FROM spending
        WHERE fleet = (SELECT fleet FROM runs WHERE id = ?) AND day = ?"""
    return float(database.query(sql, [run, _day_of(time.time())])[0][0] or 0)


def forget_past_spending(database: Database) -> None:
    database.change("DELETE FROM spending WHERE day < ?", [_day_of(time.time())])


def _day_of(moment: float) -> int:
    return int(moment // _DAY_SECONDS)
