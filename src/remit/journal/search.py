"""Finding runs: by words, status, fleet and date, and those that need a person."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from typing import Any, NamedTuple, cast

from remit.core.errors import RemitError
from remit.core.text import closest, searchable, visible
from remit.core.values import Json
from remit.fleet.values import Fleet
from remit.journal import codec
from remit.journal.conversations import is_last_match
from remit.journal.events import INTERRUPTED, ROOT, Answered, Ended, Stopped
from remit.journal.holders import is_held, shown_status, still_holds
from remit.journal.journal import Journal
from remit.journal.runs import RunEntry
from remit.journal.writes import path_key

STATUSES = ("queued", "running", "waiting", "interrupted", "done", "failed", "cancelled")
MOST_TERMS, LONGEST_SEARCH = 20, 1000
_TERM = re.compile(r'["“”]([^"“”]+)["“”]|([^\s"“”]+)')
_IN_TEXT = "EXISTS (SELECT 1 FROM run_texts t WHERE t.run = runs.id AND t.text LIKE ? ESCAPE '!')"
_IN_ERROR = "LOWER(error) LIKE ? ESCAPE '!' OR error LIKE ? ESCAPE '!'"
_IS_CANCELLED = "(cancelled = 1 AND status <> 'done')"
_ROOT_RETURNED = f"""
    SELECT 1 FROM events e WHERE e.run = runs.id AND e.id = '{ROOT}' AND e.type = 'returned'"""
_UNUSED_ANSWER = """
    SELECT 1 FROM approvals a WHERE a.run = runs.id AND a.status IN ('approved', 'rejected')
    AND NOT EXISTS (
        SELECT 1 FROM events e
        WHERE e.run = a.run AND e.id = a.call AND e.type = 'ended' AND e.status <> 'done')"""
_BEGAN_OR_ANSWERED_LAST = """
    SELECT type FROM events e WHERE e.run = runs.id AND e.type IN ('began', 'answered')
    ORDER BY e.seq DESC LIMIT 1"""
_ANSWERED = f"EXISTS ({_UNUSED_ANSWER}) AND ({_BEGAN_OR_ANSWERED_LAST}) = 'answered'"
# A person who pressed Ctrl-C, or who went on in a follow-up, has dealt with the run.
_STALLED = f"""
    cancelled = 0 AND status IN ('running', 'waiting', 'failed') AND CASE status
        WHEN 'running' THEN 1 = 1
        WHEN 'waiting' THEN resume_error IS NOT NULL OR ({_ANSWERED})
        ELSE NOT EXISTS ({_ROOT_RETURNED})
            AND NOT EXISTS (SELECT 1 FROM runs later WHERE later.continues = runs.id)
            AND (error <> ? OR resume_error IS NOT NULL
                OR EXISTS (SELECT 1 FROM approvals a WHERE a.run = runs.id AND a.answered <> ''))
    END"""
_APPROVED_AND_DONE = """
    SELECT data FROM events e WHERE run = ? AND type = 'ended' AND status = 'done'
    AND EXISTS (SELECT 1 FROM approvals a WHERE a.run = e.run AND a.call = e.id)"""
_MOST_MARKED_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Each of `terms` must stand in the task, the answer or the error, or start the run's id.

    `fleet` is a name or an absolute path. `since` and `until` are local days, both included.
    """

    terms: tuple[str, ...] = ()
    status: str | None = None
    fleet: str | None = None
    since: date | None = None
    until: date | None = None

    def __bool__(self) -> bool:
        return self != RunFilter()


class Marks(NamedTuple):
    """What went wrong inside a run. `failed_calls` includes `failed_approved`."""

    failed_delegations: int = 0
    failed_calls: int = 0
    failed_approved: int = 0
    unknown: int = 0
    denials: int = 0

    @property
    def are_serious(self) -> bool:
        """An agent meets and gets over failed calls and denials all the time, but not these."""
        return bool(self.failed_delegations or self.failed_approved or self.unknown)


def read_filter(
    search: str = "", status: str = "", fleet: str = "", since: str = "", until: str = ""
) -> RunFilter:
    """A filter from what a person typed. Quotes keep a phrase together."""
    if len(search) > LONGEST_SEARCH or len(_TERM.findall(search)) > MOST_TERMS:
        raise RemitError(
            f"a search must be at most {MOST_TERMS} words and {LONGEST_SEARCH:,} characters"
        )
    if (status := status.strip().lower()) and status not in STATUSES:
        hint = f"; did you mean '{near}'?" if (near := closest(status, STATUSES)) else ""
        raise RemitError(f"the status must be one of {', '.join(STATUSES)}{hint}")
    terms = tuple(phrase or word for phrase, word in _TERM.findall(search))
    return RunFilter(terms, status or None, fleet.strip() or None, _day(since), _day(until))


def _day(text: str) -> date | None:
    try:
        day = datetime.strptime(text.strip(), "%Y-%m-%d").date() if text.strip() else None
    except ValueError:
        day = date.min
    if day and not 1970 <= day.year < 9999:
        raise RemitError(f"a date must be like 2026-01-31, not '{text}'")
    return day


def status_of(entry: RunEntry) -> str:
    """One of STATUSES, or `cancelling` until the run's holder has ended it."""
    if entry.cancelled and entry.status != "done":
        return "cancelled" if entry.status == "failed" else "cancelling"
    return shown_status(entry)


def find_runs(
    journal: Journal,
    wanted: RunFilter,
    most: int,
    *,
    before: float | None = None,
    once: bool = False,
) -> list[RunEntry]:
    """The newest runs that match, of those that started before `before`.

    With `once`, only the last run that matches stands for each conversation.
    """
    conditions = _conditions(wanted)
    where = " AND ".join(f"({sql})" for sql, _ in conditions) or "1 = 1"
    values = [value for _, some in conditions for value in some]
    if once:
        where, values = f"{where} AND {is_last_match(where)}", values * 2
    if before:
        where, values = f"{where} AND started < ?", [*values, before]
    if wanted.status not in ("running", "interrupted"):
        return journal.runs.select(where, values, most=most)
    # Only the holder's process tells these two apart.
    entries = journal.runs.select(where, values, most=sys.maxsize)
    return list(islice((entry for entry in entries if status_of(entry) == wanted.status), most))


def _conditions(wanted: RunFilter) -> list[tuple[str, list[Any]]]:
    found: list[tuple[str, list[Any]]] = []
    if wanted.status == "cancelled":
        found.append((_IS_CANCELLED, []))
    elif wanted.status:
        stored = "running" if wanted.status == "interrupted" else wanted.status
        found.append((f"status = ? AND NOT {_IS_CANCELLED}", [stored]))
    if fleet := wanted.fleet:
        found.append(("LOWER(fleet) = LOWER(?) OR path = ?", [visible(fleet), path_key(fleet)]))
    if wanted.since:
        found.append(("started >= ?", [datetime.combine(wanted.since, time.min).timestamp()]))
    if wanted.until:
        found.append(("started <= ?", [datetime.combine(wanted.until, time.max).timestamp()]))
    for typed in wanted.terms:
        term = searchable(typed)
        # An error is stored as it was, and a database may lower only ASCII letters.
        sql, values = f"{_IN_TEXT} OR {_IN_ERROR}", [*map(_anywhere, (term, term, visible(typed)))]
        if re.fullmatch("r[0-9a-f]{4,}", term):
            sql, values = f"id LIKE ? OR {sql}", [f"{term}%", *values]
        found.append((sql, values))
    return found


def _anywhere(text: str) -> str:
    literal = re.sub("[!%_]", r"!\g<0>", text)
    return f"%{literal}%"


def fleet_names(journal: Journal) -> list[str]:
    return sorted(name for (name,) in journal.database.query("SELECT DISTINCT fleet FROM runs"))


def answer_of(journal: Journal, run: str) -> Json:
    """None unless the run is done."""
    sql = "SELECT data FROM events WHERE run = ? AND type = 'stopped' ORDER BY seq DESC LIMIT 1"
    rows = journal.database.query(sql, [run])
    return cast(Stopped, codec.decode(rows[0][0])).output if rows else None


def marks_of(journal: Journal, runs: Sequence[str]) -> dict[str, Marks]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for start in range(0, len(runs), _MOST_MARKED_AT_ONCE):
        some = runs[start : start + _MOST_MARKED_AT_ONCE]
        for run, kind in _troubles(journal, some):
            counts[run][kind] += 1
    return {run: Marks(**counts[run]) for run in runs}


def _troubles(journal: Journal, runs: Sequence[str]) -> list[tuple[str, str]]:
    """A pair of a run and a field of Marks for each thing that went wrong."""

    def rows(columns: str, table: str, condition: str) -> list[tuple[str, ...]]:
        listed = ", ".join("?" * len(runs))
        sql = f"SELECT run, {columns} FROM {table} WHERE run IN ({listed}) AND {condition}"
        return journal.database.query(sql, runs)

    failed = rows("id", "events", f"type = 'returned' AND status = 'failed' AND id <> '{ROOT}'")
    found = [(run, "failed_delegations") for run, _ in failed]
    delegating = {(run, "c" + delegation[1:]) for run, delegation in failed}
    approved = set(rows("call", "approvals", "answered IS NOT NULL"))
    for run, call, status in rows("id, status", "events", "type = 'ended' AND status <> 'done'"):
        if status == "failed" and (run, call) not in delegating:
            found.append((run, "failed_calls"))
            found += [(run, "failed_approved")] if (run, call) in approved else []
        elif status == "unknown":
            found.append((run, status))
    found += [(run, "denials") for run, _ in rows("at", "denials", "TRUE")]
    # A command is done whatever its exit code, but whoever approved it expects it to have worked.
    for run in {run for run, _ in approved}:
        for (ended,) in journal.database.query(_APPROVED_AND_DONE, [run]):
            if cast(Ended, codec.decode(ended)).exit_code:
                found += [(run, "failed_calls"), (run, "failed_approved")]
    return found


def stalled_runs(journal: Journal) -> list[RunEntry]:
    """The runs that could go on, but will not until a person resumes them. Newest first."""

    def needs_a_person(entry: RunEntry) -> bool:
        if entry.request.queued:
            return entry.status == "failed"
        return not (entry.request.driver or is_held(entry))

    entries = journal.runs.select(_STALLED, [INTERRUPTED], most=sys.maxsize)
    return list(filter(needs_a_person, entries))


def unattended(journal: Journal, fleets: Sequence[str]) -> dict[str, float]:
    """The runs of `fleets` that nobody holds, but that are triggered, answered or left half way.

    A fleet is given by its id. Each run comes with the time of its last change, oldest first.
    """
    marks = ", ".join("?" * len(fleets))
    sql = f"""
        SELECT id, updated, holder, expires FROM runs
        WHERE status IN ('queued', 'running', 'waiting')
        AND fleet_id IN ({marks}) AND CASE status
            WHEN 'queued' THEN started_by IS NOT NULL AND handed_over = 0
            WHEN 'waiting' THEN {_ANSWERED}
            ELSE 1 = 1
        END ORDER BY started"""
    rows = journal.database.query(sql, fleets) if fleets else []
    return {run: at for run, at, holder, expires in rows if not still_holds(holder, expires)}


def pending_ids(journal: Journal) -> list[tuple[float, str]]:
    """When each approval or question that waits was asked, and its id. Oldest first."""
    sql = "SELECT at, id FROM approvals WHERE status = 'pending'"
    return sorted(journal.database.query(sql))


def answers_since(journal: Journal, since: float) -> list[Answered]:
    """Newest first."""
    sql = """
        SELECT answered FROM approvals
        WHERE answered IS NOT NULL AND run IN (SELECT id FROM runs WHERE updated > ?)"""
    given = (cast(Answered, codec.decode(data)) for (data,) in journal.database.query(sql, [since]))
    return sorted((each for each in given if each.at > since), key=lambda each: -each.at)


def failed_since(journal: Journal, since: float) -> set[str]:
    """The ids of the approvals whose calls started, and have since ended badly."""
    sql = """
        SELECT a.id, e.data FROM runs r
        JOIN events e ON e.run = r.id JOIN approvals a ON a.run = e.run AND a.call = e.id
        WHERE r.updated > ? AND e.type = 'ended' AND a.status = 'used'
        AND (e.status <> 'done' OR e.tool = 'Bash')
        AND r.id IN (SELECT run FROM approvals WHERE status = 'used')"""
    rows = journal.database.query(sql, [since])
    endings = ((approval, cast(Ended, codec.decode(data))) for approval, data in rows)
    return {approval for approval, ended in endings if ended.status != "done" or ended.exit_code}


def own_runs(journal: Journal, fleet: Fleet, most: int) -> list[RunEntry]:
    """The latest runs of this very fleet whose tasks a person gave on this journal."""
    entries = journal.runs.select("fleet = ?", [visible(fleet.name)], most=most)
    return [
        entry
        for entry in entries
        if entry.request.path == str(fleet.path)
        and entry.request.from_user
        and not (entry.request.driver or entry.request.queued or entry.request.trigger)
    ]
