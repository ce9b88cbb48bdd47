"""A run and its follow-ups, read as one conversation.

Two follow-ups of the same run part ways there, and each ends a conversation of its own.
"""

import json
import sys
from operator import attrgetter
from typing import NamedTuple

from remit.journal.journal import Journal
from remit.journal.runs import RunEntry, RunRequest

# Each takes one run's id. The first gives that run and those before it, the second those after it.
_UP_TO = """
    WITH RECURSIVE way(id) AS (
        SELECT id FROM runs WHERE id = ?
        UNION SELECT r.continues FROM runs r JOIN way ON r.id = way.id WHERE r.continues IS NOT NULL
    ) SELECT id FROM way"""
_AFTER = """
    WITH RECURSIVE way(id) AS (
        SELECT id FROM runs WHERE continues = ?
        UNION SELECT r.id FROM runs r JOIN way ON r.continues = way.id
    ) SELECT id FROM way"""


class RunChain(NamedTuple):
    """`runs` are ids, first to last. `dollars` is None if the cost of any tokens is unknown."""

    runs: list[str]
    tokens: int
    dollars: float | None


def conversation_of(journal: Journal, run: str) -> RunChain:
    """Where several runs follow `run` or a later one, the newest is taken."""
    sql = "SELECT id, continues, tokens, dollars FROM runs WHERE id IN ({}) ORDER BY started"
    rows = journal.database.query(sql.format(_UP_TO), [run])
    following = {row[1]: row for row in journal.database.query(sql.format(_AFTER), [run])}
    while row := following.get(run):
        rows.append(row)
        run = row[0]
    costs = [dollars for _, _, tokens, dollars in rows if tokens or dollars is not None]
    dollars = sum(costs) if costs and None not in costs else None
    return RunChain([row[0] for row in rows], sum(row[2] for row in rows), dollars)


def entries_of(journal: Journal, conversation: RunChain) -> list[RunEntry]:
    """First to last."""
    last = conversation.runs[-1:]
    return journal.runs.select(f"id IN ({_UP_TO})", last, most=sys.maxsize)[::-1]


def last_of_session(journal: Journal, request: RunRequest) -> RunEntry | None:
    """The latest run of the request's session, by the same agent in the same workspace."""
    mark = f'%"session": {json.dumps(request.session)}%'
    same = attrgetter("session", "path", "agent", "workspace")
    entries = journal.runs.select("request LIKE ?", [mark], most=sys.maxsize)
    return next((entry for entry in entries if same(entry.request) == same(request)), None)


def is_last_match(condition: str) -> str:
    """SQL for a run of which no follow-up, however late, meets `condition`. It has its values."""
    return f"""id NOT IN (
        WITH RECURSIVE way(earlier) AS (
            SELECT continues FROM runs WHERE continues IS NOT NULL AND ({condition})
            UNION SELECT r.continues FROM runs r JOIN way ON r.id = way.earlier
            WHERE r.continues IS NOT NULL
        ) SELECT earlier FROM way)"""
