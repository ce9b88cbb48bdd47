"""The journal's tables, as the numbered steps that build them. A released step never changes.

`events` is the record. The other tables index it, or hold what must change atomically.
"""

import json
import time
from collections.abc import Callable

from remit.core.text import searchable, visible
from remit.core.values import as_text, digest
from remit.journal.database import Database, JournalError

_FORMAT_1 = (
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, fleet TEXT NOT NULL, request TEXT NOT NULL,
        status TEXT NOT NULL, started DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
        tokens BIGINT NOT NULL DEFAULT 0, dollars DOUBLE PRECISION,
        epoch BIGINT NOT NULL DEFAULT 0, holder TEXT, expires DOUBLE PRECISION,
        cancelled INTEGER NOT NULL DEFAULT 0, path TEXT)""",
    "CREATE INDEX runs_by_path ON runs (path, id, status)",
    "CREATE INDEX runs_by_start ON runs (started)",
    "CREATE INDEX runs_open ON runs (id) WHERE status IN ('running', 'waiting')",
    """CREATE TABLE events (
        seq {serial} PRIMARY KEY, run TEXT NOT NULL, type TEXT NOT NULL, id TEXT NOT NULL,
        agent TEXT NOT NULL, tool TEXT, status TEXT, at DOUBLE PRECISION NOT NULL,
        data TEXT NOT NULL)""",
    "CREATE INDEX events_by_run ON events (run, seq)",
    # `type` is repeated among the columns so that SQLite answers from the index alone.
    "CREATE INDEX events_delegated ON events (run, agent, type) WHERE type = 'delegated'",
    "CREATE INDEX events_returned ON events (run, id, status, type) WHERE type = 'returned'",
    """CREATE TABLE approvals (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, call TEXT NOT NULL, status TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, asked TEXT NOT NULL, answered TEXT)""",
    "CREATE INDEX approvals_by_status ON approvals (status, at)",
    "CREATE INDEX approvals_by_run ON approvals (run, call)",
    """CREATE TABLE changes (
        path TEXT NOT NULL, run TEXT NOT NULL, call TEXT NOT NULL, at DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX changes_by_path ON changes (path, at)",
    # Writes that have started, and are not known to have ended. A command's `path` is empty.
    """CREATE TABLE unsettled (
        path TEXT NOT NULL, run TEXT NOT NULL, call TEXT NOT NULL, at DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX unsettled_by_call ON unsettled (run, call)",
    """CREATE TABLE denials (
        run TEXT NOT NULL, delegation TEXT NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, ended TEXT NOT NULL)""",
    "CREATE INDEX denials_by_agent ON denials (agent, tool, at, run, delegation)",
    "CREATE INDEX denials_by_time ON denials (at)",
)

_FORMAT_2 = (
    "CREATE TABLE images (digest TEXT PRIMARY KEY, base64 TEXT NOT NULL)",
    "CREATE TABLE run_images (run TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (run, digest))",
    """CREATE TABLE stored_labels (
        store TEXT NOT NULL, label TEXT NOT NULL, origin TEXT NOT NULL,
        PRIMARY KEY (store, label))""",
    "CREATE TABLE run_texts (run TEXT NOT NULL, text TEXT NOT NULL)",
    "CREATE INDEX run_texts_by_run ON run_texts (run)",
    """CREATE INDEX events_unsuccessful ON events (run, status, id, type)
        WHERE type = 'ended' AND status <> 'done'""",
    "ALTER TABLE runs ADD COLUMN error TEXT",
    "ALTER TABLE runs ADD COLUMN resume_error TEXT",
    "ALTER TABLE runs ADD COLUMN continues TEXT",
    "CREATE INDEX runs_by_status ON runs (status, cancelled, started)",
    "CREATE INDEX runs_by_continues ON runs (continues) WHERE continues IS NOT NULL",
)

_FORMAT_3 = (
    # A key outlasts its run. `ended` is the status that the run had when it was pruned.
    "CREATE TABLE run_keys (digest TEXT PRIMARY KEY, run TEXT NOT NULL UNIQUE, ended TEXT)",
    "CREATE TABLE fleets (id TEXT PRIMARY KEY, folder TEXT NOT NULL, mark TEXT NOT NULL)",
    "ALTER TABLE runs ADD COLUMN fleet_id TEXT",
    "ALTER TABLE runs ADD COLUMN started_by TEXT",
    "ALTER TABLE runs ADD COLUMN handed_over INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE schedules (digest TEXT PRIMARY KEY, since DOUBLE PRECISION NOT NULL)",
    """CREATE INDEX runs_by_trigger ON runs (fleet_id, started_by, started)
        WHERE started_by IS NOT NULL""",
    "CREATE TABLE sign_outs (digest TEXT PRIMARY KEY, expires DOUBLE PRECISION NOT NULL)",
    "CREATE INDEX denials_by_run ON denials (run)",
    # One row for each run, so that no run waits for another's lock.
    """CREATE TABLE spending (
        fleet TEXT NOT NULL, day BIGINT NOT NULL, run TEXT NOT NULL,
        dollars DOUBLE PRECISION NOT NULL, PRIMARY KEY (day, fleet, run))""",
)


def _to_1(database: Database) -> None:
    for statement in _FORMAT_1:
        database.change(statement.format(serial=database.serial))
    database.change("INSERT INTO meta VALUES ('format', '1')")


def _to_2(database: Database) -> None:
    for statement in _FORMAT_2:
        database.change(statement)
    _bind_approvals_to_json(database)
    _label_what_was_stored(database)
    _index_runs(database)


def _to_3(database: Database) -> None:
    for statement in _FORMAT_3:
        database.change(statement)
    database.change("UPDATE runs SET fleet_id = fleet")
    # A run that has also spent on earlier days counts whole, which errs towards stopping.
    today = int(time.time() // 86_400)
    database.change(
        "INSERT INTO spending SELECT fleet, ?, id, dollars FROM runs"
        " WHERE updated >= ? AND dollars > 0",
        [today, today * 86_400],
    )


def _index_runs(database: Database) -> None:
    texts = []
    for run, stored in database.query("SELECT id, request FROM runs"):
        request = json.loads(stored)
        texts.append((run, searchable(as_text(request["task"]))))
        if request["continues"]:
            database.change(
                "UPDATE runs SET continues = ? WHERE id = ?", [request["continues"], run]
            )
    errors: dict[str, str | None] = {}
    sql = "SELECT run, data FROM events WHERE type IN ('began', 'stopped') ORDER BY seq"
    for run, data in database.query(sql):
        event = json.loads(data)
        if event.get("status") == "done":
            texts.append((run, searchable(as_text(event["output"]))))
        if event.get("error") != "the run was cancelled":
            errors[run] = event.get("error")
    failed = [(visible(error), run) for run, error in errors.items() if error]
    database.insert("UPDATE runs SET error = ? WHERE id = ?", failed)
    database.insert("INSERT INTO run_texts VALUES (?, ?)", texts)


def _bind_approvals_to_json(database: Database) -> None:
    """Format 1 hashed Python's spelling of a call's actions.

    It did not keep where a link led, or what a write replaces, so such a call is asked for again.
    """
    rows = database.query("SELECT id, run, call, asked FROM approvals")
    for approval, run, call, old in rows:
        asked = json.loads(old)
        shown = [asked[name] for name in ("agent", "tool", "arguments", "patch")]
        new = json.dumps({**asked, "digest": digest([*shown, [], None])}, separators=(",", ":"))
        database.change("UPDATE approvals SET asked = ? WHERE id = ?", [new, approval])
        database.change(
            "UPDATE events SET data = ? WHERE run = ? AND id = ? AND data = ?",
            [new, run, call, old],
        )


def _label_what_was_stored(database: Database) -> None:
    """Format 1 kept no labels for what `state` tools stored, so it is taken to have both."""
    rows = database.query(
        "SELECT runs.fleet, events.data FROM events JOIN runs ON runs.id = events.run"
        " WHERE events.type = 'started' AND events.data LIKE ?",
        ['%"state"%'],
    )
    started = ((fleet, json.loads(data)) for fleet, data in rows)
    tools = {(fleet, event["tool"]) for fleet, event in started if "state" in event["effects"]}
    stores = {"mcp__" + t.split("__")[1] if t.startswith("mcp__") else fleet for fleet, t in tools}
    origin = json.dumps("stored before Remit kept labels")
    labelled = [(store, label, origin) for store in stores for label in ("private", "untrusted")]
    database.insert("INSERT INTO stored_labels VALUES (?, ?, ?)", labelled)


STEPS: tuple[Callable[[Database], None], ...] = (_to_1, _to_2, _to_3)
FORMAT = len(STEPS)


def migrate(database: Database, place: str) -> None:
    """Bring the journal to FORMAT, in one transaction that one process at a time can hold."""
    if _format_of(database, place) == FORMAT:
        return
    with database.transaction():
        database.exclude_others()
        for step in STEPS[_format_of(database, place) :]:
            step(database)
        database.change("UPDATE meta SET value = ? WHERE name = 'format'", [str(FORMAT)])


def _format_of(database: Database, place: str) -> int:
    if not database.has_table("meta"):
        return 0
    found = database.query("SELECT value FROM meta WHERE name = 'format'")
    version = str(found[0][0]) if found else "unknown"
    if not version.isdigit() or int(version) > FORMAT:
        raise JournalError(
            f"{place}: the journal has format {version}, and this Remit reads up to {FORMAT}; "
            "upgrade Remit"
        )
    return int(version)
