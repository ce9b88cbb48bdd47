"""The sessions of a shared console that were ended, so that every process refuses them."""

import time

from remit.core.values import digest
from remit.journal.journal import Journal


def sign_out(journal: Journal, session: str, seconds: float) -> None:
    """`seconds` is the longest that the session could still last."""
    now, database = time.time(), journal.database
    with database.transaction():
        database.change("DELETE FROM sign_outs WHERE expires < ?", [now])
        sql = "INSERT INTO sign_outs VALUES (?, ?) ON CONFLICT DO NOTHING"
        database.change(sql, [digest(session), now + seconds])


def has_signed_out(journal: Journal, session: str) -> bool:
    sql = "SELECT 1 FROM sign_outs WHERE digest = ?"
    return bool(journal.database.query(sql, [digest(session)]))
