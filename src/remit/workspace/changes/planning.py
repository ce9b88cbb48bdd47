"""From a list of changes to the few renames that make them. Nothing is written here."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from remit.fs.nodes import Cursor, Stamp, file_id
from remit.workspace.changes.records import Tree, Version
from remit.workspace.changes.values import Change

DEEPEST = 200
CHANGED = "was changed by someone else meanwhile"
_SET_ID = stat.S_ISUID | stat.S_ISGID


@dataclass(slots=True)
class New:
    """A node to be put in place. With no `source`, it is a folder on the way to others.

    If it is `movable`, its source holds just what is wanted and shares nothing with another file.
    """

    source: str | bytes | None
    status: os.stat_result | None = None
    children: dict[str, "New"] = field(default_factory=dict)
    movable: bool = False


class Swap(NamedTuple):
    """`new` takes the place of the tree `old`, whose top has `status`. Either may be nothing."""

    path: str
    status: os.stat_result | None
    old: Tree
    new: New | None


class Chmod(NamedTuple):
    """A folder that stays gets another mode."""

    path: str
    old: int
    new: int


class Planner:
    """Walks the real folders from the root down to each change."""

    def __init__(self, changes: Iterable[Change], real: Cursor, sources: Cursor) -> None:
        self.steps: list[Swap | Chmod] = []
        self.refused: dict[str, str] = {}
        self._real, self._sources = real, sources
        self._changes: dict[str, Change] = {}
        self._children: dict[str, list[str]] = {"": []}
        for change in changes:
            self._add(change)
        self._below("")

    def _add(self, change: Change) -> None:
        path = change.path
        if path[:1] != "/" or path[-1] == "/" or path != os.path.normpath(path) or path[1] == "/":
            raise ValueError(f"{path!r} is not an absolute, normal path")
        if path.count("/") > DEEPEST:
            self.refused[path] = f"lies more than {DEEPEST} folders deep"
            return
        self._changes[path] = change
        below: list[str] = []
        while path not in self._children:
            self._children[path], below = below, [path]
            path = path.rpartition("/")[0]
        self._children[path] += below

    def _below(self, folder: str) -> None:
        for path in self._children[folder]:
            self._visit(path)

    def _visit(self, path: str) -> None:
        change, status = self._changes.get(path), self._real.status(path)
        if status and stat.S_ISDIR(status.st_mode):
            self._visit_folder(path, change, status)
        elif status is None:
            if new := self._new(path):
                self.steps.append(Swap(path, None, {}, new))
        elif change is None:
            self._refuse(path, "lies below something that is not a folder")
        elif self._is_done(change, status):
            pass
        elif not self._is_expected(change, status):
            self._refuse(path, CHANGED)
        elif (new := self._new(path, replaces=True)) or change.source is None:
            self.steps.append(Swap(path, status, {"": Version.of(status)}, new))

    def _visit_folder(self, path: str, change: Change | None, status: os.stat_result) -> None:
        if change is None:
            return self._below(path)
        source = self._sources.status(change.source) if isinstance(change.source, str) else None
        if source and stat.S_ISDIR(source.st_mode):
            # A mode that the author merely found there is not put back over someone else's.
            seen = change.expected.mode if isinstance(change.expected, Stamp) else status.st_mode
            changes_mode = change.expected and source.st_mode not in (seen, status.st_mode)
            steps = [Chmod(path, status.st_mode, source.st_mode)] if changes_mode else []
            stays_open = source.st_mode & 0o700 == 0o700
            self.steps += steps if stays_open else []
            self._below(path)
            self.steps += [] if stays_open else steps
        elif not self._is_expected(change, status):
            self._refuse(path, CHANGED)
        elif not self._empties(path, "", old := {"": Version.of(status)}):
            self.refused[path] = "still holds other files"
            self._below(path)
        elif (new := self._new(path, replaces=True)) or change.source is None:
            self.steps.append(Swap(path, status, old, new))
        return None

    def _empties(self, top: str, below: str, old: Tree) -> bool:
        """Whether all in the folder is to be deleted, and is as expected. It is added to `old`."""
        for name in self._real.names(top + below):
            here = f"{below}/{name}"
            change, status = self._changes.get(top + here), self._real.status(top + here)
            if not (change and status and change.source is None):
                return False
            old[here] = Version.of(status)
            if not self._is_expected(change, status):
                return False
            if stat.S_ISDIR(status.st_mode) and not self._empties(top, here, old):
                return False
        return True

    def _new(self, path: str, *, replaces: bool = False) -> New | None:
        """What is to be at `path`, where nothing is or will be."""
        if (change := self._changes.get(path)) is None:
            return New(None, children=children) if (children := self._new_children(path)) else None
        if (source := change.source) is None:
            return None
        status = self._sources.status(source) if isinstance(source, str) else None
        mode = status.st_mode if status else stat.S_IFREG | 0o600
        if isinstance(source, str) and not (status and _is_plain(status)):
            self._refuse(path, "is not a file, a link or a folder")
        elif not mode & stat.S_IRUSR or (stat.S_ISDIR(mode) and not mode & stat.S_IXUSR):
            self._refuse(path, "cannot be read by its owner")
        elif isinstance(source, str) and stat.S_ISDIR(mode):
            children = self._new_children(path)
            movable = len(children) == len(self._sources.names(source)) and all(
                new.movable and new.source == f"{source}/{name}" for name, new in children.items()
            )
            return New(source, status, children, movable)
        elif change.expected is not None and not replaces:
            self._refuse(path, "was deleted by someone else meanwhile")
        else:
            return New(source, status, movable=bool(status and _stands_alone(status)))
        return None

    def _new_children(self, path: str) -> dict[str, New]:
        start = len(path) + 1
        return {child[start:]: new for child in self._children[path] if (new := self._new(child))}

    def _is_expected(self, change: Change, status: os.stat_result) -> bool:
        expected = change.expected
        if expected is None or not _is_plain(status):
            return False
        if isinstance(expected, str):
            return expected == self._real.content_id(change.path)
        if stat.S_ISDIR(status.st_mode):
            return stat.S_ISDIR(expected.mode)
        return expected == Stamp.of(status)

    def _is_done(self, change: Change, status: os.stat_result) -> bool:
        """Whether the file or link that is wanted is there already."""
        if isinstance(source := change.source, bytes):
            if status.st_size != len(source):
                return False
            wanted: str | None = file_id(status.st_mode, hashlib.sha256(source).hexdigest())
        else:
            new = self._sources.status(source) if source else None
            if not (source and new) or (new.st_mode, new.st_size) != (
                status.st_mode,
                status.st_size,
            ):
                return False
            wanted = self._sources.content_id(source)
        return wanted == self._real.content_id(change.path)

    def _refuse(self, path: str, reason: str) -> None:
        if path in self._changes:
            self.refused[path] = reason
        for child in self._children[path]:
            self._refuse(child, reason)


def _is_plain(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _stands_alone(status: os.stat_result) -> bool:
    """Through a second hard link, a later command could write to the real workspace unjudged."""
    return status.st_nlink == 1 and not status.st_mode & _SET_ID
