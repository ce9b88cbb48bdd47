"""What some records come to, path by path, and the changes that reverse them."""

import stat
from collections.abc import Iterable
from typing import NamedTuple

from remit.fs.nodes import Cursor, Stamp
from remit.workspace.changes.records import Record, Version
from remit.workspace.changes.values import Change

CHANGED_SINCE = "has changed since"


class State(NamedTuple):
    """A node as it once was. `kept` is where the store has it, if it does."""

    version: Version
    kept: str | None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.version.mode)


class Span(NamedTuple):
    """Changes of one path, from the first to the last, with nobody else's between them."""

    before: State | None
    after: State | None


class History:
    """`spans` has more than one span for a path that someone else changed on the way."""

    def __init__(self, records: Iterable[Record], real: Cursor, kept: Cursor) -> None:
        self.spans: dict[str, list[Span]] = {}
        self._real, self._kept = real, kept
        for record in records:
            for number, path, old, new, _, _, copied in record.steps:
                was, now = f"{record.folder}/old/{number}", f"{record.folder}/new/{number}"
                for name in old | new:
                    before = State(old[name], was + name) if name in old else None
                    after = (
                        State(new[name], now + name if copied else None) if name in new else None
                    )
                    self._add(path + name, before, after)

    def _add(self, path: str, before: State | None, after: State | None) -> None:
        spans = self.spans.setdefault(path, [])
        if spans and self._equal(spans[-1].after, before):
            before = spans.pop().before
        spans.append(Span(before, after))

    def is_void(self, span: Span) -> bool:
        """Whether it ends as it began."""
        return self._equal(span.before, span.after)

    def is_at(self, path: str, state: State | None) -> bool:
        """Whether the real `path` is in that state now."""
        status = self._real.status(path)
        return self._equal(state, State(Version.of(status), path) if status else None)

    def _equal(self, one: State | None, other: State | None) -> bool:
        if one is None or other is None:
            return one is other
        if one.version[:2] != other.version[:2]:
            return False
        if one.is_folder or not (one.kept and other.kept):
            return one.version == other.version
        return self._kept.content_id(one.kept) == self._real.content_id(other.kept)

    def reversal(self) -> tuple[list[Change], dict[str, str]]:
        """The changes that undo each path's last span, and why some cannot be undone."""
        changes, refused = [], {}
        for path, (*_, (before, after)) in self.spans.items():
            try:
                # Taken first, so that a change during the comparison is noticed later.
                status = self._real.status(path)
                if self.is_at(path, before):
                    continue
                if not self.is_at(path, after):
                    refused[path] = CHANGED_SINCE
                elif before and not self._is_kept(before):
                    refused[path] = "has no stored copy any more"
                else:
                    expected = Stamp.of(status) if status else None
                    changes.append(Change(path, before.kept if before else None, expected))
            except OSError as error:
                refused[path] = f"cannot be read: {error.strerror}"
        return changes, refused

    def _is_kept(self, state: State) -> bool:
        return bool(state.kept and self._kept.status(state.kept))
