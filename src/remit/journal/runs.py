"""The journal's list of runs."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from secrets import token_hex

from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.text import searchable, visible
from remit.core.values import Json, as_text
from remit.journal.database import Database, Row
from remit.journal.events import RunStatus
from remit.journal.shapes import Shape

_COLUMNS = "id, request, status, started, updated, tokens, dollars, cancelled, holder, expires"
_COLUMNS += ", error, resume_error"


@dataclass(frozen=True, slots=True)
class RunRequest:
    """What was asked. `model` is the override of every file's, and `digest` the fleet's.

    A `queued` run is for workers. Its `workspace` is empty if the worker's own is meant.
    `inputs` pairs a source with untrusted text, and `from_user` says that the task is the user's
    own words. `driver` names what makes the calls of a run that has no model, such as `exec`,
    and `session` is that program's name for the conversation.
    One `key` starts one run of the fleet, or of its `trigger` if a trigger asks. Keys and
    spending go by the `fleet_id`; see `fleets.py`.
    """

    fleet: str
    path: str
    digest: str
    agent: str
    task: Json
    workspace: str
    model: str | None = None
    continues: str | None = None
    queued: bool = False
    inputs: tuple[tuple[str, str], ...] = ()
    from_user: bool = True
    driver: str | None = None
    key: str | None = None
    trigger: str | None = None
    fleet_id: str | None = None
    session: str | None = None


_REQUEST = Shape(
    RunRequest,
    "fleet path digest agent task workspace model continues queued inputs from_user driver"
    " key trigger fleet_id session",
    {"inputs": lambda items: tuple(map(tuple, items))},
)


def request_from(stored: str) -> RunRequest:
    return _REQUEST.from_json({"from_user": False, **json.loads(stored)})


def masked(request: RunRequest) -> RunRequest:
    """The paths stay as they are, or the run could not be found again."""
    task, inputs, key = Masks().hide_in([request.task, request.inputs, request.key])
    return replace(request, task=task, inputs=tuple(map(tuple, inputs)), key=key)


@dataclass(frozen=True, slots=True)
class RunEntry:
    id: str
    request: RunRequest
    status: RunStatus
    started: float
    updated: float
    tokens: int
    dollars: float | None
    cancelled: bool
    holder: str | None
    expires: float | None
    error: str | None = None
    resume_error: str | None = None


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, request: RunRequest) -> str:
        """For a request with no key. See `keys.create_once`."""
        with self._database.transaction():
            return self.insert(request)

    def insert(self, request: RunRequest) -> str:
        """The caller holds a transaction."""
        run, now = "r" + token_hex(6), time.time()
        request = masked(request)
        stored = json.dumps(_REQUEST.to_json(request))
        name = visible(request.fleet)
        fleet_id = request.fleet_id or name
        self._database.change(
            "INSERT INTO runs"
            " (id, fleet, fleet_id, request, status, started, updated, continues, started_by)"
            " VALUES (?, ?, ?, ?, 'queued', ?, ?, ?, ?)",
            [run, name, fleet_id, stored, now, now, request.continues, request.trigger],
        )
        text = searchable(as_text(request.task))
        self._database.change("INSERT INTO run_texts VALUES (?, ?)", [run, text])
        return run

    def get(self, run: str) -> RunEntry:
        """The run whose id is `run`, or else the only one whose id starts with it."""
        start = visible(run.strip().lower())
        rows = self._database.query(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", [start])
        if not rows and start.isalnum():
            sql = f"SELECT {_COLUMNS} FROM runs WHERE id LIKE ? LIMIT 2"
            rows = self._database.query(sql, [start + "%"])
        if len(rows) != 1:
            found = "several runs start with" if rows else "the journal has no run"
            raise RemitError(f"{found} '{run}'; `remit log` lists them")
        return _entry(rows[0])

    def latest(self, most: int, *, before: float = float("inf")) -> list[RunEntry]:
        sql = f"SELECT {_COLUMNS} FROM runs WHERE started < ? ORDER BY started DESC LIMIT ?"
        return [_entry(row) for row in self._database.query(sql, [before, most])]

    def select(self, condition: str, values: Sequence[object], *, most: int) -> list[RunEntry]:
        """The runs for which the SQL `condition` holds, newest first."""
        sql = f"SELECT {_COLUMNS} FROM runs WHERE {condition} ORDER BY started DESC LIMIT ?"
        return [_entry(row) for row in self._database.query(sql, [*values, most])]

    def set_model(self, run: str, model: str) -> None:
        self.set_request(run, replace(self.get(run).request, model=model))

    def set_request(self, run: str, request: RunRequest) -> None:
        stored = json.dumps(_REQUEST.to_json(request))
        texts = [searchable(as_text(each.task)) for each in (request, self.get(run).request)]
        with self._database.transaction():
            self._database.change("UPDATE runs SET request = ? WHERE id = ?", [stored, run])
            sql = "UPDATE run_texts SET text = ? WHERE text = ? AND run = ?"
            self._database.change(sql, [*texts, run])

    def note_resume_error(self, run: str, error: str | None) -> None:
        """Keep why a run could not be carried on, until it next begins."""
        shown = error and visible(Masks().hide(error))
        self._database.change("UPDATE runs SET resume_error = ? WHERE id = ?", [shown, run])

    def mark_handed_over(self, entry: RunEntry) -> None:
        """List a run as in the workers' queue, unless it has moved on since `entry` was read."""
        self._database.change(
            "UPDATE runs SET status = 'queued', handed_over = 1"
            " WHERE id = ? AND status = ? AND updated = ?",
            [entry.id, entry.status, entry.updated],
        )

    def mark_cancelled(self, run: str) -> None:
        """Ask whoever holds the run to end it, and withdraw what it has asked."""
        with self._database.transaction():
            self._database.change("UPDATE runs SET cancelled = 1 WHERE id = ?", [run])
            self._database.change(
                "UPDATE approvals SET status = 'withdrawn' WHERE run = ? AND status = 'pending'",
                [run],
            )


def _entry(row: Row) -> RunEntry:
    run, request, status, started, updated, tokens, dollars, cancelled, *rest = row
    asked = request_from(request)
    return RunEntry(run, asked, status, started, updated, tokens, dollars, bool(cancelled), *rest)
