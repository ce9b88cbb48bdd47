"""Opening the journal, and reading runs from it. Every method blocks."""

from secrets import token_hex
from types import TracebackType
from typing import Self

from remit.core.people import Person
from remit.core.settings import Settings
from remit.journal import codec
from remit.journal.approvals import Approvals
from remit.journal.database import Database
from remit.journal.events import Act, Acted, Event
from remit.journal.record import RunRecord
from remit.journal.runs import Runs
from remit.journal.writes import insert_events


class Journal:
    """`settings` are those with which it was opened. Their `home` holds the files of its runs."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database
        self.settings = settings
        self.runs = Runs(database)
        self.approvals = Approvals(database)

    def id(self) -> str:
        """A name that tells it from every other journal, however it is reached."""
        sql = "SELECT value FROM meta WHERE name = 'id'"
        if not (rows := self.database.query(sql)):
            with self.database.transaction():
                insert = "INSERT INTO meta VALUES ('id', ?) ON CONFLICT DO NOTHING"
                self.database.change(insert, [token_hex(6)])
            rows = self.database.query(sql)
        return str(rows[0][0])

    def events(self, run: str, *, after: int = 0) -> list[tuple[int, Event]]:
        """The events of `run` in order, each with the number to pass as `after` next time."""
        sql = "SELECT seq, data FROM events WHERE run = ? AND seq > ? ORDER BY seq"
        return [(seq, codec.decode(data)) for seq, data in self.database.query(sql, [run, after])]

    def news(self, record: RunRecord) -> list[Event]:
        """The events that `record` has not read yet. The caller applies them."""
        found = self.events(record.id, after=record.seq)
        record.seq = found[-1][0] if found else record.seq
        return [event for _, event in found]

    def record(self, run: str) -> RunRecord:
        return self.caught_up(RunRecord(run))

    def caught_up(self, record: RunRecord) -> RunRecord:
        for event in self.news(record):
            record.apply(event)
        return record

    def note_act(self, run: str, act: Act, by: Person) -> None:
        event = Acted("", "", act, by.name, by.verified)
        with self.database.transaction():
            # Taking the run's row first keeps its events in the order of their commits.
            self.database.change("UPDATE runs SET updated = updated WHERE id = ?", [run])
            insert_events(self.database, run, [(event, codec.encode(event))])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.database.close()


def open_journal(settings: Settings) -> Journal:
    """A new connection."""
    if settings.database_url:
        from remit.journal.postgres import Postgres

        return Journal(Postgres(settings.database_url), settings)
    from remit.journal.sqlite import Sqlite

    return Journal(Sqlite(settings.home), settings)
