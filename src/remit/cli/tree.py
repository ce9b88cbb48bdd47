"""A run drawn as a tree of delegations, calls and denials."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from rich.text import Text

from remit.core.text import one_line
from remit.core.values import as_text
from remit.journal.events import Compacted, JobChanged
from remit.journal.record import CallRecord, DelegationRecord
from remit.journal.summaries import arguments_line, compaction_line, exchange_line, job_line

Entry: TypeAlias = CallRecord | DelegationRecord | Compacted | JobChanged
# By a delegation's id, what its model is writing just now.
Activity: TypeAlias = Mapping[str, str]
_MARKS = {
    "done": ("✓", "green"),
    "running": ("•", "cyan"),
    "waiting": ("?", "yellow"),
    "interrupted": ("○", "yellow"),
    "failed": ("✗", "red"),
    "denied": ("⊘", "red"),
    "rejected": ("⊘", "magenta"),
    "unknown": ("!", "yellow"),
}
# When not everything fits, what needs attention is kept first.
_URGENCY = {"done": 0, "failed": 2, "denied": 2, "rejected": 2, "unknown": 3, "waiting": 3}


def tree_lines(
    entry: Entry, most: int | None = None, activity: Activity | None = None
) -> Iterator[Text]:
    """`most` bounds the entries shown under each delegation."""
    return _lines(entry, "", "", most, activity or {})


def entries_of(delegation: DelegationRecord) -> list[Entry]:
    """What stands directly under a delegation, oldest first."""
    calls = (call for call in delegation.calls if call.child is None)
    events: list[Entry] = [*delegation.compactions, *delegation.jobs]
    return sorted([*calls, *delegation.children, *events], key=_began)


def status_of(entry: Entry) -> str:
    return "done" if isinstance(entry, Compacted | JobChanged) else entry.status


def _lines(
    entry: Entry, lead: str, indent: str, most: int | None, activity: Activity
) -> Iterator[Text]:
    note = None
    if isinstance(entry, Compacted):
        yield Text(f"{lead}↺ {compaction_line(entry)}", "dim")
    elif isinstance(entry, JobChanged):
        yield Text.assemble((lead, "dim"), (f"& {job_line(entry)}", "cyan"))
    elif isinstance(entry, CallRecord):
        yield Text.assemble((lead, "dim"), _call(entry))
        yield from _requests(entry, indent, most)
        note = _note(entry)
    else:
        yield Text.assemble((lead, "dim"), _delegation(entry))
        yield from _below(entry, indent, most, activity)
        own = entry.returned.error if entry.returned else entry.run.failures.get(entry.id)
        note = own if entry.parent else None
    if note:
        line = (one_line(note, 300), _MARKS[status_of(entry)][1])
        yield Text.assemble((f"{indent}  ", "dim"), line)


def _below(
    delegation: DelegationRecord, indent: str, most: int | None, activity: Activity
) -> Iterator[Text]:
    entries, writing = entries_of(delegation), activity.get(delegation.id)
    hidden = 0 if most is None else max(len(entries) - most, 0)
    if hidden:
        ranked = sorted(entries, key=_urgency)
        kept = set(map(id, ranked[hidden:]))
        entries = [entry for entry in entries if id(entry) in kept]
        yield Text(f"{indent}├─ … {hidden:,} more", "dim")
    for entry in entries:
        branch, further = ("└─ ", "   ") if entry is entries[-1] and not writing else ("├─ ", "│  ")
        yield from _lines(entry, indent + branch, indent + further, most, activity)
    if writing:
        yield Text(f"{indent}└─ {writing}", "dim")


def _urgency(entry: Entry) -> int:
    return 1 if isinstance(entry, JobChanged) else _URGENCY.get(status_of(entry), 1)


def _began(entry: Entry) -> tuple[float, int]:
    if isinstance(entry, Compacted | JobChanged):
        return entry.at, 0
    if isinstance(entry, DelegationRecord):
        if entry.began.call is None:
            return entry.began.at, 0
        entry = entry.run.calls[entry.began.call]
    return entry.at, int(entry.ref[1:])


def _delegation(delegation: DelegationRecord) -> Text:
    mark, colour = _MARKS[delegation.status]
    grades = delegation.parent and delegation.began.call is None
    brief = "grades the answer" if grades else one_line(as_text(delegation.began.brief), 100)
    return Text.assemble((f"{mark} ", colour), (one_line(delegation.agent), "bold"), "  ", brief)


def _call(call: CallRecord) -> Text:
    mark, colour = _MARKS[call.status]
    return Text.assemble((f"{mark} ", colour), call.call.tool, "  ", (arguments_line(call), "dim"))


def _requests(call: CallRecord, indent: str, most: int | None) -> Iterator[Text]:
    """Where room is short, as in the live tree, only the first refusal is shown."""
    exchanges = call.exchanges
    for exchange in exchanges if most is None else [e for e in exchanges if not e.rule][:1]:
        style = "dim" if exchange.rule else "red"
        yield Text.assemble((f"{indent}  ", "dim"), (f"↗ {exchange_line(exchange)}", style))


def _note(call: CallRecord) -> str | None:
    answered, asked = call.answered, call.asked
    if call.status in ("done", "running"):
        if answered and answered.text is not None:
            return f"{answered.by} answered: {answered.text}"
        return f"approved by {answered.by}" if answered else None
    if call.status == "waiting":
        if not asked:
            return "waits for the calls before it"
        wanted = "an answer" if asked.kind == "question" else "approval"
        state = "answered, and not yet resumed" if answered else f"waits for {wanted}"
        return f"{state}: {asked.approval}"
    return f"{call.status}: {call.reason}" if call.reason else call.status
