"""What some records come to, path by path, and the changes that reverse them."""

import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from remit.fs.folders import remove_tree
from remit.fs.nodes import Cursor, Stamp
from remit.workspace.changes.pieces import names_of
from remit.workspace.changes.records import Record, Step, Version
from remit.workspace.changes.sieve import database_of
from remit.workspace.changes.spellings import contested
from remit.workspace.changes.store import LITTER, Store
from remit.workspace.changes.values import Change, ChangeError

CHANGED_SINCE = "has changed since"


class PastNode(NamedTuple):
    """A node as it once was. `kept` is where the store has it, or its pieces, if it has either."""

    version: Version
    kept: str | list[str] | None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.version.mode)


class Span(NamedTuple):
    """Changes of one path, from the first to the last, with nobody else's between them."""

    before: PastNode | None
    after: PastNode | None

    @property
    def is_touch(self) -> bool:
        """Only the time changed, so no content was kept."""
        return self.before is not None and self.before.kept is None


class History:
    """`spans` has more than one span for a path that someone else changed on the way."""

    def __init__(self, store: Store, real: Cursor, kept: Cursor) -> None:
        self.spans: dict[str, list[Span]] = {}
        self._store, self._real, self._kept = store, real, kept
        self._restored, self._numbers = "", count()

    @classmethod
    @contextmanager
    def of(cls, store: Store, records: Iterable[Record]) -> "Iterator[History]":
        with Cursor() as real, Cursor() as kept:
            history = cls(store, real, kept)
            try:
                for record in records:
                    for step in record.steps:
                        history._add(record, step)
                real.tell_apart(contested(history.spans))
                yield history
            finally:
                if history._restored:
                    remove_tree(history._restored)

    def place_of(self, state: PastNode) -> str | None:
        """A path that holds the node for as long as this history is open, if it was kept."""
        if not isinstance(state.kept, list):
            return state.kept if state.kept and self._kept.status(state.kept) else None
        self._restored = self._restored or tempfile.mkdtemp(prefix=LITTER, dir=self._store.root)
        place = f"{self._restored}/{next(self._numbers)}"
        with suppress(ChangeError):
            self._store.pieces.restore(state.kept, state.version, place)
            return place
        return None

    def _add(self, record: Record, step: Step) -> None:
        # The first format kept new files whole, in a folder beside `old`.
        has_new = self._kept.status(f"{record.folder}/new/{step.number}") is not None

        def state(side: str, name: str, version: Version | None) -> PastNode | None:
            key = f"{side}/{step.number}{name}"
            if key in record.pieces:
                return version and PastNode(version, [*record.pieces[key]])
            is_kept = has_new if side == "new" else not step.is_touch
            return version and PastNode(version, f"{record.folder}/{key}" if is_kept else None)

        for name in step.old | step.new:
            before = state("old", name, step.old.get(name))
            after = state("new", name, step.new.get(name))
            spans = self.spans.setdefault(step.path + name, [])
            if spans and self._equal(spans[-1].after, before):
                first, last = spans.pop()
                # A touch takes its content from the change beside it.
                if step.is_touch and last and after:
                    after = after._replace(kept=last.kept)
                if first and first.kept is None and before:
                    first = first._replace(kept=before.kept)
                before = first
            spans.append(Span(before, after))

    def is_void(self, span: Span) -> bool:
        """Whether it ends as it began, apart from the time."""
        return span.is_touch or self._equal(span.before, span.after)

    def is_at(self, path: str, state: PastNode | None) -> bool:
        """Whether the real `path` is in that state now."""
        status = self._real.status(path)
        return self._equal(state, PastNode(Version.of(status), path) if status else None)

    def _equal(self, one: PastNode | None, other: PastNode | None) -> bool:
        if one is None or other is None:
            return one is other
        if one.version[:2] != other.version[:2]:
            return False
        if not one.is_folder and one.kept and other.kept:
            with suppress(FileNotFoundError):
                return _pieces(one.kept, self._kept) == _pieces(other.kept, self._real)
        return one.version == other.version

    def reversal(self) -> tuple[list[Change], dict[str, str]]:
        """The changes that undo each path's last span, and why some cannot be undone."""
        changes, refused = [], {}
        for path, (*_, span) in self.spans.items():
            try:
                if isinstance(found := self._reversed(path, span), str):
                    refused[path] = found
                elif found:
                    changes.append(found)
            except OSError as error:
                refused[path] = f"cannot be read: {error.strerror}"
        return changes, refused

    def last_copies(self, changes: Iterable[Change], unrestored: Iterable[str]) -> dict[str, str]:
        """Why each file must stay that `changes` would take away, and that was moved or copied
        from a path that cannot be restored. Its content would be in neither place."""
        originals = defaultdict[int, list[tuple[str, PastNode]]](list)
        for path in unrestored:
            if (before := self.spans[path][-1].before) and before.version.size:
                originals[before.version.size].append((os.path.basename(path), before))
        return {
            path: f"holds what {name} held before, which cannot be restored"
            for path, source, now, *_ in changes
            if isinstance(now, Stamp) and source != path
            for name, before in originals.get(now.size, ())
            if self.is_at(path, before)
        }

    def _reversed(self, path: str, span: Span) -> Change | str | None:
        before, after = span
        # Taken first, so that a change during the comparison is noticed later.
        stamp = Stamp.of(status) if (status := self._real.status(path)) else None
        time_ns = before.version.mtime_ns if before else None
        if not stamp and self._may_be_in_database(path, after):
            name = os.path.basename(database_of(path))
            return f"is gone, and {name} may hold its changes, which SQLite moves there"
        if span.is_touch or self.is_at(path, before):
            is_as_left = stamp and after and Version.of(stamp) == after.version
            return Change(path, path, stamp, mtime_ns=time_ns) if is_as_left and time_ns else None
        if not self.is_at(path, after):
            return CHANGED_SINCE
        if not before:
            return Change(path, None, stamp)
        if source := self.place_of(before):
            return Change(path, source, stamp, mtime_ns=time_ns or None)
        return "has no stored copy any more"

    def _may_be_in_database(self, path: str, log: PastNode | None) -> bool:
        """Whether it was a write-ahead log with content, whose database was written later.

        A database that these records changed too is compared as any other file is.
        """
        if not (path.endswith("-wal") and log and log.version.size):
            return False
        status = None if database_of(path) in self.spans else self._real.status(database_of(path))
        return status is not None and status.st_mtime_ns > log.version.mtime_ns


def _pieces(kept: str | Sequence[str], cursor: Cursor) -> Sequence[str]:
    return names_of(cursor, kept) if isinstance(kept, str) else kept
