"""Which changes can be made to the files as they are now. Nothing is written here.

A command, Write, Edit, an approval, `apply` and `undo` all pass their changes through this.
"""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain

from remit.fs.nodes import Cursor, Mover, Stamp, file_id, mover
from remit.fs.own_files import is_written_here
from remit.fs.swaps import is_being_written, look_afresh
from remit.policy.patterns import below
from remit.workspace.changes.spellings import contested
from remit.workspace.changes.values import CHANGED, DELETED, IN_USE, Change
from remit.workspace.stage.layers import Layer, entries_in, listing, locate

HOLDS_MORE = "still holds other files"
FORBIDDEN = "may not be changed by this user (Permission denied)"
_DEEPEST, _MANY = 200, 100
_COMPANIONS = ("-wal", "-shm", "-journal")
_PLAIN = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Sieve:
    """`changes` can be made, and each has its mode and the exact stamp of what it replaces.

    `conflicts` meet someone else's work, and those that are `left_out` could not be made in a
    plain shell either. Each has its reason, which follows the file's name. A change that is made
    already is in none of the three.

    Changes below the top of `copy` are for that layer. Their author began at the time `since`.
    """

    def __init__(
        self,
        changes: Iterable[Change],
        copy: Sequence[Layer] = (),
        since: int | None = None,
        conflicts: Mapping[str, str] = {},
    ) -> None:
        self.changes: dict[str, Change] = {}
        self.conflicts: dict[str, str] = {**conflicts}
        self.left_out: dict[str, str] = {}
        self._given = {change.path: change for change in changes}
        self._copy, self._since = copy, time.time_ns() if since is None else since
        self._may_enter = cache(self._may_change_in)
        look_afresh()
        with mover() as moving:
            moving.target.tell_apart(contested(self._given))
            for path, change in self._given.items():
                try:
                    self._sift(change, moving)
                except OSError as error:
                    self.left_out[path] = f"cannot be reached ({error.strerror})"
            self._keep_databases_whole(moving.target)
        self.leave_out({})

    @property
    def refused(self) -> dict[str, str]:
        return self.left_out | self.conflicts

    def is_copied(self, path: str) -> bool:
        return any(below(path, layer.top) for layer in self._copy)

    def newcomers_in(self, folder: str) -> list[str]:
        """What someone else has put or changed in `folder` since the author began."""
        with Cursor() as cursor:
            entries = ((f"{folder}/{n}", at) for n, at in listing(self._copy, folder).items())
            others = ((p, cursor.status(at)) for p, at in entries if p not in self._given)
            return [path for path, status in others if status and self._is_newer(status)]

    def _is_newer(self, status: os.stat_result) -> bool:
        return self._since < status.st_ctime_ns <= time.time_ns()

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """Give up these changes, and those that depend on any that was given up."""
        for path, reason in reasons.items():
            self._leave_out(path, reason)
        for path in sorted(self.changes, reverse=True):
            _, _, was, mode, *_ = self.changes[path]
            goes = isinstance(was, Stamp) and stat.S_ISDIR(was.mode) and not stat.S_ISDIR(mode)
            inside = (f"{path}/{name}" for name in listing(self._copy, path)) if goes else ()
            if any(each not in self.changes or self.changes[each].mode for each in inside):
                self._leave_out(path, HOLDS_MORE)
        with Cursor() as cursor:

            @cache
            def leads_on(folder: str) -> bool:
                if change := self.changes.get(folder):
                    return stat.S_ISDIR(change.mode)
                status = cursor.status(place) if (place := locate(self._copy, folder)) else None
                return stat.S_ISDIR(status.st_mode) if status else leads_on(os.path.dirname(folder))

            for path in sorted(self.changes):
                if self.changes[path].mode and not leads_on(os.path.dirname(path)):
                    self._leave_out(path, "lies below something that is not a folder")

    def _leave_out(self, path: str, reason: str) -> None:
        if self.changes.pop(path, None):
            self.left_out[path] = reason

    def _sift(self, change: Change, moving: Mover) -> None:
        path, source, expected, mode, *_ = change
        if path[:1] != "/" or path[-1] == "/" or path != os.path.normpath(path) or path[1] == "/":
            raise ValueError(f"{path!r} is not an absolute, normal path")
        place, real = locate(self._copy, path) or "", moving.target
        status = real.status(place) if place else None
        new = moving.source.status(source) if isinstance(source, str) else None
        if source is not None:
            mode = new.st_mode if new else stat.S_IFREG | stat.S_IMODE(mode)
        exact = change._replace(expected=status and Stamp.of(status), mode=mode)
        if source is None and not status:
            return
        if reason := _flaw(change, new):
            self.left_out[path] = reason
        elif status and stat.S_ISDIR(status.st_mode) and stat.S_ISDIR(mode):
            # A mode that the author merely found there is not put back over someone else's.
            seen = expected.mode if isinstance(expected, Stamp) else status.st_mode
            if expected and mode not in (seen, status.st_mode):
                self._admit(exact, status, real)
        elif status and _is_there(source, place, status, moving):
            time_ns = change.mtime_ns or (new.st_mtime_ns if new else status.st_mtime_ns)
            is_touched = stat.S_ISREG(mode) and time_ns != status.st_mtime_ns
            if is_touched and _is_expected(expected, place, status, real) and owns(status):
                self.changes[path] = exact._replace(source=place, mtime_ns=time_ns, move=False)
        elif not _is_expected(expected, place, status, real):
            self.conflicts[path] = CHANGED if status else DELETED
        else:
            self._admit(exact, status, real)

    def _admit(self, change: Change, status: os.stat_result | None, real: Cursor) -> None:
        path = change.path
        if self.is_copied(path):
            self.changes[path] = change
        elif status and is_in_use(real, path, status):
            self.conflicts[path] = IN_USE
        elif not self._is_permitted(change, status):
            self.left_out[path] = FORBIDDEN
        else:
            self.changes[path] = change

    def _is_permitted(self, change: Change, status: os.stat_result | None) -> bool:
        folder = os.path.dirname(change.path)
        if status and stat.S_ISDIR(status.st_mode) and stat.S_ISDIR(change.mode):
            return owns(status)
        if status and not owns(status):
            # A rename would get around the node's own permissions, which are another user's.
            is_written = change.source is not None or stat.S_ISDIR(status.st_mode)
            if is_written and not os.access(change.path, os.R_OK | os.W_OK, follow_symlinks=False):
                return False
            if (above := os.lstat(folder)).st_mode & stat.S_ISVTX and not owns(above):
                return False
        return self._may_enter(folder)

    def _may_change_in(self, folder: str) -> bool:
        """Whether entries can be made and removed there, or in what would lead there."""
        if not os.path.isdir(folder) or os.path.islink(folder):
            return self._may_enter(os.path.dirname(folder))
        is_opened = folder in self._given and owns(os.lstat(folder))
        return is_opened or os.access(folder, os.W_OK | os.X_OK)

    def _keep_databases_whole(self, real: Cursor) -> None:
        """A database and its journals are one unit. A conflict on any of them is one on all."""
        replaced = (p for p, c in self.changes.items() if c.expected or database_of(p) != p)
        databases = {database_of(path) for path in replaced if not self.is_copied(path)}
        if len(databases) > _MANY:
            # Few files have a journal, and one listing rules out a whole folder of them.
            folders = {path.rpartition("/")[0] or "/" for path in databases}
            near = (path for folder in folders for path in entries_in(folder).values())
            known = chain(near, self._given, self.conflicts)
            databases &= {database_of(path) for path in known if path.endswith(_COMPANIONS)}
        for database in databases:
            unit = [database + suffix for suffix in ("", *_COMPANIONS)]
            for cause, why in ((path, self._trouble(path, real)) for path in unit):
                for path in unit if why else ():
                    if (change := self.changes.get(path)) and not stat.S_ISDIR(change.mode):
                        del self.changes[path]
                        if change.source != path:
                            name = os.path.basename(cause)
                            self.conflicts[path] = f"belongs with {name}, which {why}"

    def _trouble(self, path: str, real: Cursor) -> str | None:
        if path in self.conflicts:
            return self.conflicts[path]
        if (change := self.changes.get(path)) and change.source != path:
            return None
        with suppress(OSError):
            if (status := real.status(path)) and stat.S_ISREG(status.st_mode):
                if path not in self._given and self._is_newer(status):
                    return CHANGED
                return IN_USE if is_in_use(real, path, status) else None
        return None


def database_of(path: str) -> str:
    """The database that `path` would be a journal of, or else `path`."""
    return path.rpartition("-")[0] if path.endswith(_COMPANIONS) else path


def is_in_use(cursor: Cursor, path: str, status: os.stat_result | None = None) -> bool:
    """`status` is the file's, if the caller has it at hand."""
    try:
        if not (status := status or cursor.status(path)) or not stat.S_ISREG(status.st_mode):
            return False
        if is_written_here(status):
            return True
        descriptor = cursor.descriptor(path)
        try:
            return is_being_written(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        return False


def _flaw(change: Change, new: os.stat_result | None) -> str | None:
    if change.path.count("/") > _DEEPEST:
        return f"lies more than {_DEEPEST} folders deep"
    if not isinstance(change.source, str):
        return None
    if not new or stat.S_IFMT(new.st_mode) not in _PLAIN:
        return "is not a file, a link or a folder"
    needed = 0o500 if stat.S_ISDIR(new.st_mode) else 0o400
    return None if new.st_mode & needed == needed else "cannot be read by its owner"


def _is_there(
    source: str | bytes | None, place: str, status: os.stat_result, moving: Mover
) -> bool:
    """Whether the file or link that is wanted is there already."""
    if isinstance(source, bytes) and status.st_size == len(source):
        wanted = file_id(status.st_mode, hashlib.sha256(source).hexdigest())
        return wanted == moving.target.content_id(place)
    return isinstance(source, str) and moving.is_same(source, place)


def _is_expected(
    expected: Stamp | str | None, place: str, status: os.stat_result | None, real: Cursor
) -> bool:
    if expected is None or status is None:
        return expected is None and status is None
    if stat.S_IFMT(status.st_mode) not in _PLAIN:
        return False
    if isinstance(expected, str):
        return expected == real.content_id(place)
    if stat.S_ISDIR(status.st_mode):
        return stat.S_ISDIR(expected.mode)
    return expected == Stamp.of(status)


def owns(status: os.stat_result) -> bool:
    return os.geteuid() in (0, status.st_uid)
