"""Reading the index of denials. A `fleet_key` is the `path_key` of a fleet's path."""

from typing import NamedTuple, cast

from remit.journal import codec
from remit.journal.events import Ended
from remit.journal.journal import Journal

_JOINED = """
    JOIN runs r ON r.id = d.run
    LEFT JOIN events e ON e.run = d.run AND e.id = d.delegation AND e.type = 'returned'"""
# Ctrl-C, a limit or a model that is down says nothing about a grant.
_OUTCOME = "COALESCE(e.status, CASE r.cancelled WHEN 1 THEN 'cancelled' ELSE 'open' END)"
_OF_ROW = "d.agent = ? AND d.tool = ? AND r.path = ?"


class Denial(NamedTuple):
    run: str
    ended: Ended


def denial_counts(journal: Journal) -> list[tuple[str, str, str, str, int, int]]:
    """Fleet key, agent, tool and how the delegations ended, then their number and their denials."""
    return journal.database.query(f"""
        SELECT r.path, d.agent, d.tool, {_OUTCOME} AS outcome, COUNT(*), SUM(d.calls) FROM (
            SELECT run, delegation, agent, tool, COUNT(*) AS calls FROM denials
            GROUP BY run, delegation, agent, tool
        ) AS d {_JOINED} GROUP BY r.path, d.agent, d.tool, outcome""")


def latest_denials(
    journal: Journal,
    fleet_key: str,
    agent: str,
    tool: str,
    most: int,
    *,
    skip: int = 0,
    failed: bool = False,
) -> list[Denial]:
    """Newest first. With `failed`, only those whose delegations failed."""
    among = (
        f"{_JOINED} WHERE {_OUTCOME} = 'failed' AND"
        if failed
        else "JOIN runs r ON r.id = d.run WHERE"
    )
    sql = f"SELECT d.run, d.ended FROM denials d {among} {_OF_ROW} ORDER BY d.at DESC"
    rows = journal.database.query(f"{sql} LIMIT ? OFFSET ?", [agent, tool, fleet_key, most, skip])
    return [Denial(run, cast(Ended, codec.decode(ended))) for run, ended in rows]


def runs_with_denials(journal: Journal, fleet_key: str, agent: str, tool: str) -> list[str]:
    """Newest first."""
    sql = f"""
        SELECT d.run FROM denials d JOIN runs r ON r.id = d.run
        WHERE {_OF_ROW} GROUP BY d.run ORDER BY MAX(d.at) DESC"""
    return [run for (run,) in journal.database.query(sql, [agent, tool, fleet_key])]


def denials_between(journal: Journal, start: float, end: float) -> int:
    sql = "SELECT COUNT(*) FROM denials WHERE at >= ? AND at < ?"
    return int(journal.database.query(sql, [start, end])[0][0])


def delegations_by_agent(journal: Journal, fleet_key: str) -> dict[str, int]:
    sql = """
        SELECT e.agent, COUNT(*) FROM runs r JOIN events e ON e.run = r.id AND e.type = 'delegated'
        WHERE r.path = ? GROUP BY e.agent"""
    return dict(journal.database.query(sql, [fleet_key]))
