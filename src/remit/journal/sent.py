"""Storing what commands send. It takes no lease, since a chat's job outlasts its run."""

from remit.core.masks import Masks
from remit.journal import codec
from remit.journal.database import Database, JournalError
from remit.journal.events import Event, Sent
from remit.journal.writes import insert_events


def store_sent(database: Database, run: str, sent: Sent, masks: Masks) -> Event:
    """Returns the event as it is stored, once it is durable."""
    event, data = codec.masked(sent, masks)
    with database.transaction():
        # Taking the run's row first keeps its events in the order of their commits.
        if not database.change("UPDATE runs SET updated = updated WHERE id = ?", [run]):
            raise JournalError(f"{run} has been pruned")
        insert_events(database, run, [(event, data)])
    return event
