"""Storing events, with what each changes in the other tables. The caller holds a transaction."""

import json
from collections.abc import Sequence

from remit.core.messages import Reply
from remit.core.text import searchable, visible
from remit.core.values import Effect, as_text, digest
from remit.journal import stores
from remit.journal.codec import TYPE_NAMES, encode
from remit.journal.database import Database, JournalError
from remit.journal.events import (
    CANCELLED,
    Asked,
    Began,
    Compacted,
    Delegated,
    Ended,
    Event,
    JobChanged,
    Paused,
    Replied,
    Sent,
    Started,
    Stopped,
    Wasted,
)
from remit.journal.spending import add_spending
from remit.policy.actions import Access
from remit.policy.builtins import BASH, WRITERS

# In `unsettled`, this marks a run that had a job, whose changes no call reports.
JOB_KEY = "&"

# In the index of denials, this stands in the place of a tool. `Ended.rule` is the route needed.
NETWORK = "sandbox.network"
_WITHDRAW = (
    "UPDATE approvals SET status = 'withdrawn' WHERE run = ? AND status IN ('pending', 'approved')"
)


def insert_events(database: Database, run: str, batch: Sequence[tuple[Event, str]]) -> None:
    """Store each event with its encoding."""
    database.insert(
        "INSERT INTO events (run, type, id, agent, tool, status, at, data)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                *(run, TYPE_NAMES[type(event)], event.id, event.agent),
                *(getattr(event, "tool", None), getattr(event, "status", None), event.at, data),
            )
            for event, data in batch
        ],
    )
    for event, data in batch:
        _index(database, run, event, data)
        _index_for_audit(database, run, event, data)


def path_key(path: str) -> str:
    """A path as tables hold it. The path itself may be too long for an index, or not text."""
    return digest(path)[:32]


def delegation_of(call: str) -> str:
    return "d" + call[1:].rpartition(".")[0]


def withdraw_approvals(database: Database, run: str, call: str | None = None) -> None:
    """Void the approvals of a run, or of one of its calls, that could still be used."""
    if call is None:
        database.change(_WITHDRAW, [run])
    else:
        database.change(f"{_WITHDRAW} AND call = ?", [run, call])


def _index(database: Database, run: str, event: Event, data: str) -> None:
    if isinstance(event, Started) and event.stores:
        stores.add_labels(database, run, event.tool, event.stores)
    match event:
        case Started(approval=str(approval)):
            used = "UPDATE approvals SET status = 'used' WHERE id = ? AND status = 'approved'"
            if not database.change(f"{used} AND run = ? AND call = ?", [approval, run, event.id]):
                raise JournalError(f"{approval} is not an unused approval of the call {event.id}")
        case Replied(reply=Reply(usage=usage)) | Compacted(usage=usage) | Wasted(usage=usage) if (
            usage.dollars
        ):
            add_spending(database, run, event.at, usage.dollars)
        case Ended(status="denied" | "failed"):
            withdraw_approvals(database, run, event.id)
        case Asked():
            withdraw_approvals(database, run, event.id)
            database.change(
                "INSERT INTO approvals (id, run, call, status, at, asked)"
                " VALUES (?, ?, ?, 'pending', ?, ?)",
                [event.approval, run, event.id, event.at, data],
            )
        case Began():
            sql = (
                "UPDATE runs SET status = 'running', error = NULL, resume_error = NULL WHERE id = ?"
            )
            database.change(sql, [run])
        case Stopped():
            database.change("UPDATE runs SET status = ? WHERE id = ?", [event.status, run])
            if event.error != CANCELLED:
                error = event.error and visible(event.error)
                database.change("UPDATE runs SET error = ? WHERE id = ?", [error, run])
            if event.status == "done":
                text = searchable(as_text(event.output))
                database.change("INSERT INTO run_texts VALUES (?, ?)", [run, text])


def _index_for_audit(database: Database, run: str, event: Event, data: str) -> None:
    match event:
        case Delegated(parent=None):
            ((request,),) = database.query("SELECT request FROM runs WHERE id = ?", [run])
            path = path_key(json.loads(request)["path"])
            database.change("UPDATE runs SET path = ? WHERE id = ?", [path, run])
        case Started() if event.tool in (*WRITERS, BASH) and Effect.WRITE in event.effects:
            last = event.actions[-1] if event.tool in WRITERS else None
            path = path_key(last.path) if isinstance(last, Access) else ""
            sql = "INSERT INTO unsettled VALUES (?, ?, ?, ?)"
            database.change(sql, [path, run, event.id, event.at])
        case JobChanged(running=True):
            sql = "INSERT INTO unsettled VALUES (?, ?, ?, ?)"
            database.change(sql, [JOB_KEY, run, event.id, event.at])
        case Paused():
            database.change("DELETE FROM unsettled WHERE run = ? AND call = ?", [run, event.id])
        case Sent():
            # The call went on, so each refusal is indexed as a denial of its own.
            for what, _, needs, *_ in (each for each in event.exchanges if not each.rule):
                denial = Ended(
                    event.id, event.agent, NETWORK, "denied", what, rule=needs, at=event.at
                )
                _index_for_audit(database, run, denial, encode(denial))
        case Ended(status="denied"):
            row = [run, delegation_of(event.id), event.agent, event.tool, event.at, data]
            database.change("INSERT INTO denials VALUES (?, ?, ?, ?, ?, ?)", row)
        case Ended(status="done" | "failed"):
            if event.tool == BASH or event.tool in WRITERS:
                database.change("DELETE FROM unsettled WHERE run = ? AND call = ?", [run, event.id])
            if paths := dict.fromkeys([*event.changed, *event.committed]):
                rows = [(path_key(path), run, event.id, event.at) for path in paths]
                database.insert("INSERT INTO changes VALUES (?, ?, ?, ?)", rows)
