"""Putting each difference that a command left to the judge."""

import os
import stat
import time
from contextlib import suppress
from functools import cached_property

from remit.fs.ignores import Ignores
from remit.fs.nodes import Mover
from remit.policy.changes import Changed, Fate, Judge, Kind
from remit.policy.secrets import may_be_certificate
from remit.workspace.changes import Change, Stamp
from remit.workspace.changes.planning import CHANGED
from remit.workspace.git.store import WITHHELD
from remit.workspace.stage.layers import locate
from remit.workspace.stage.view import Difference, View
from remit.workspace.view.certificates import holds_certificate

_KINDS: dict[int, Kind] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFREG: "file"}


class Sorting:
    """`changes` are for the real files, and wait if any is `gated`. `kept` stay on the stage.

    `touched` files got a new time and nothing else. `ignored` names the outermost of `kept` that
    the agent might expect in the workspace. `gated` and `dropped` give the reason for each path.
    Unless the caller `may_wait`, what would be gated is dropped.
    """

    def __init__(
        self, judge: Judge, view: View, differences: list[Difference], mover: Mover, may_wait: bool
    ) -> None:
        self._may_wait = may_wait
        self._judge, self._view, self._differences = judge, view, differences
        self._left, self._real = mover.source, mover.target
        self.changes: list[Change] = []
        self.kept: list[Difference] = []
        self.touched: list[Difference] = []
        self.gated: dict[str, str] = {}
        self.dropped: dict[str, str] = {}
        self.ignored: set[str] = set()
        self._new_folders: set[str] = set()
        for difference in differences:
            self._sort(difference)
        self._spare_moved()

    @cached_property
    def ignores(self) -> Ignores:
        """The rules as they were, and those of the folders that the command made."""
        made = {d.path: d.source for d in self._differences if d.path.endswith("/.gitignore")}

        def find(path: str) -> str | None:
            is_new = os.path.dirname(path) in self._new_folders
            return made.get(path) if is_new else locate(self._view.layers, path)

        return Ignores(self._view.survey.places.workspace, find)

    def _sort(self, difference: Difference) -> None:
        path, source, seen, mode, *_ = difference
        folder, _, name = path.rpartition("/")
        if source and stat.S_IFMT(mode) not in _KINDS:
            if not stat.S_ISSOCK(mode):
                self.dropped[path] = "it is not a file, a link or a folder"
            return
        if self._judge.never_leaves(path):
            self.kept.append(difference)
            return
        kind = _KINDS.get(stat.S_IFMT(mode), "file")
        real = locate(self._view.survey.copy, path)
        status = self._real.status(real) if real else None
        shown = folder not in self._new_folders and name in self._view.real(folder)
        if kind == "folder" and source and not seen:
            self._new_folders.add(path)
            if status and stat.S_ISDIR(status.st_mode):
                return
        # Deleting what only the stage held is nobody's business.
        if not source and not shown and (seen or not (status and self._is_newer(status))):
            return
        same = bool(source and real and status and self._is_same(source, real, status))
        certificate = kind == "file" and may_be_certificate(name)
        for cursor, file in ((self._left, source), (self._real, real if status else None)):
            certificate = certificate and (not file or holds_certificate(cursor, file))
        changed = Changed(path, kind, status is None, certificate)
        fate, reason = self._judge.ruling(changed, lambda: bool(self._ignored(changed)))
        if fate is Fate.KEPT:
            self._keep(difference, changed, is_worth_naming=bool(reason) and not same)
        elif same and shown:
            self.touched += [difference] if fate is Fate.APPLIED else []
        elif obstacle := reason if fate is Fate.DROPPED else self._obstacle(difference, status):
            self.dropped[path] = obstacle
        elif fate is Fate.HELD and not self._may_wait:
            self.dropped[path] = f"{reason}, and this cannot ask"
        else:
            self.changes.append(Change(path, source, Stamp.of(status) if status else None))
            if fate is Fate.HELD:
                self.gated[path] = reason

    def _spare_moved(self) -> None:
        """A file that was moved to where it may not go stays where it was, or it would be lost."""
        deleted = [(path, was) for path, source, was in self.changes if not source]
        staying = {*self.dropped, *(each.path for each in self.kept)} if deleted else ()
        lost = [each.source for each in self._differences if each.source and each.path in staying]
        # Moving a file keeps its size and its time.
        moved = {(s.st_size, s.st_mtime_ns) for s in map(self._left.status, lost) if s}
        for path, was in deleted:
            if isinstance(was, Stamp) and (was.size, was.mtime_ns) in moved:
                self.dropped[path] = "it was moved to a path that may not be written"
                self.gated.pop(path, None)
        self.changes = [change for change in self.changes if change.path not in self.dropped]

    def _keep(self, difference: Difference, changed: Changed, *, is_worth_naming: bool) -> None:
        # A folder that is deleted on the stage would hide what Write puts there later.
        if difference.source or changed.kind != "folder" or not self._judge.may_fill(changed.path):
            self.kept.append(difference)
        top = self._ignored(changed) if is_worth_naming else None
        if top and not self.ignores.is_cache(top):
            self.ignored.add(top)

    def _ignored(self, changed: Changed) -> str | None:
        return self.ignores.outermost(changed.path, folder=changed.kind == "folder")

    def _obstacle(self, difference: Difference, status: os.stat_result | None) -> str | None:
        """Why a change that the rules allow cannot be made."""
        if difference.obstacle:
            return difference.obstacle
        folder, _, name = difference.path.rpartition("/")
        shown = folder not in self._new_folders and name in self._view.real(folder)
        if status and not stat.S_ISDIR(status.st_mode) and self._is_newer(status):
            return f"it {CHANGED}"
        if shown and not status and difference.source and not stat.S_ISDIR(difference.mode):
            return "it was deleted by someone else meanwhile"
        if status and not shown:
            return "a file of that name is hidden from commands"
        if difference.source and self._is_stand_in(difference.source):
            return "it holds only the note that git shows in place of a hidden file"
        return None

    def _is_newer(self, status: os.stat_result) -> bool:
        """A time in the future comes from a file server's clock, and tells nothing."""
        return self._view.since <= status.st_ctime_ns <= time.time_ns()

    def _is_same(self, source: str, real: str, status: os.stat_result) -> bool:
        left = self._left.status(source)
        if not left or (left.st_mode, left.st_size) != (status.st_mode, status.st_size):
            return False
        with suppress(OSError):
            return self._left.content_id(source) == self._real.content_id(real)
        return False

    def _is_stand_in(self, source: str) -> bool:
        left = self._left.status(source)
        if not left or not stat.S_ISREG(left.st_mode) or left.st_size - len(WITHHELD) not in (0, 1):
            return False
        with self._left.open(source) as file:
            return file.read().replace(b"\r\n", b"\n") == WITHHELD
