"""Putting each difference that a command left to the judge."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from remit.fs.ignores import Ignores
from remit.fs.nodes import Mover, Stamp
from remit.policy.changes import Changed, Fate, Judge, Kind, is_in_package
from remit.policy.patterns import fold
from remit.policy.secrets import may_be_certificate
from remit.workspace.changes import Change
from remit.workspace.changes.sieve import owns
from remit.workspace.changes.spellings import contested
from remit.workspace.git.obeyed import OtherRepositories, planted_repository
from remit.workspace.git.store import NOTE_SIZES, is_note
from remit.workspace.stage.databases import only_read
from remit.workspace.stage.layers import locate
from remit.workspace.stage.view import CLOSED, DEEPEST_CHANGE, FIXED_MODE, Difference, View, link_of
from remit.workspace.view.certificates import holds_certificate

_KINDS: dict[int, Kind] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFREG: "file"}
_OBEYED = "the user's git runs it, or takes settings from it"
_NOT_DATED, _FOREIGN = "its time did not change ({})", "it is another user's"
_PLANTED = "git would take that folder for a repository, and obey its settings and hooks"
_RUNNING = "it names a program that still runs, though commands may not see that"


class Sorting:
    """`changes` are for the real files, and wait if any is `gated`. `kept` stay on the stage.

    `ignored` names the outermost of `kept` that the agent might expect in the workspace. `gated`
    and `dropped` give the reason for each path. Unless the caller `may_wait`, what would be gated
    is dropped. `linked` has the names of each file with hard links of which one is to land.
    """

    def __init__(
        self, judge: Judge, view: View, differences: list[Difference], mover: Mover, may_wait: bool
    ) -> None:
        self._may_wait = may_wait
        self._judge, self._view, self._differences = judge, view, differences
        self._mover, self._left, self._real = mover, mover.source, mover.target
        self.changes: list[Change] = []
        self.kept: list[Difference] = []
        self.gated: dict[str, str] = {}
        self.dropped: dict[str, str] = {}
        self.ignored: set[str] = set()
        # Whether a rule kept on the stage a file that the agent might expect in the workspace.
        self.has_diverted = False
        # The obstacle of each ignored path that stays on the stage because of one.
        self.obstructed: dict[str, str] = {}
        # What else of a path does not land, though nothing is lost by that.
        self.remarks: dict[str, str] = {}
        self._new_folders: set[str] = set()
        self._others = OtherRepositories(view.places)
        # The new folders that have an obstacle, which holds for what is in them too.
        self._blocked: dict[str, str] = {}
        self._unchanged: set[str] = set()
        # The deleted files that had hard links, by size and time, which a move keeps.
        self._unlinked: dict[tuple[int, ...], str] = {}
        self._real.tell_apart(contested(difference.path for difference in differences))
        read = () if view.copy else only_read(differences, mover)
        for difference in differences:
            if difference.path not in read:
                self._sort(difference)
        self.linked = [*self._join_links(), *self._moved_links()]

    def may_date(self, folder: str, time_ns: int) -> bool:
        """Whether the real folder may get that time. Another user's gets a remark instead."""
        changed = Changed(folder, "folder", False)
        if self._judge.ruling(changed, lambda: False).fate is not Fate.APPLIED:
            return False
        try:
            status = os.lstat(folder)
        except OSError:
            return True
        if self._view.copy or owns(status):
            return True
        # A change that lands in a folder gives it the present time.
        if time_ns < status.st_mtime_ns or folder not in self._changed_folders:
            self.remarks[folder] = _NOT_DATED.format(_FOREIGN)
        return False

    @cached_property
    def _changed_folders(self) -> set[str]:
        return {os.path.dirname(change.path) for change in self.changes}

    def _join_links(self) -> list[list[str]]:
        """Give changes their twins. What a person later writes under one name shows under the
        other, so a name that is hidden or needs approval is never joined."""
        names = defaultdict[int, list[str]](list)
        for each in self._differences:
            if each.link and not self._judge.never_leaves(each.path):
                names[each.link].append(each.path)
        landing = {change.path for change in self.changes} if names else set()
        linked = [paths for paths in names.values() if paths[1:] and landing.intersection(paths)]
        twins, reading = dict[str, str](), self._view.scopes.reading
        for paths in () if self._view.copy else linked:
            allowed = (path for path in paths if path in landing and path not in self.gated)
            if free := [path for path in allowed if reading.allows(path)]:
                twins |= dict.fromkeys(free, max(free, key=self._unchanged.__contains__))
        if twins:
            self.changes = [each._replace(twin=twins.get(each.path, "")) for each in self.changes]
        return linked

    def _moved_links(self) -> Iterator[list[str]]:
        """The old and the new name of each moved file with hard links, which lands as a copy."""
        for path, source, *_ in self.changes if self._unlinked else ():
            status = self._left.status(source) if isinstance(source, str) else None
            if status and (old := self._unlinked.get((status.st_size, status.st_mtime_ns))):
                yield [old, path]

    @cached_property
    def ignores(self) -> Ignores:
        """The rules as they were, and those of the folders that the command made."""
        made = {d.path: d.source for d in self._differences if d.path.endswith("/.gitignore")}

        def find(path: str) -> str | None:
            is_new = os.path.dirname(path) in self._new_folders
            return made.get(path) if is_new else locate(self._view.layers, path)

        return Ignores(self._view.places.workspace, find)

    def _sort(self, difference: Difference) -> None:
        path, source, seen, mode, stamp, obstacle, link = difference
        folder, _, name = path.rpartition("/")
        obstacle = obstacle or self._blocked.get(folder, "")
        if source and stat.S_IFMT(mode) not in _KINDS:
            if not stat.S_ISSOCK(mode):
                self.dropped[path] = "it is not a file, a link or a folder"
            return
        if source and path.count("/") >= DEEPEST_CHANGE:
            self.dropped[path] = f"it lies {DEEPEST_CHANGE} folders deep, where Remit stops looking"
            return
        if self._judge.never_leaves(path):
            self.kept.append(difference)
            return
        kind = _KINDS.get(stat.S_IFMT(mode), "file")
        real = locate(self._view.copy, path)
        status = self._real.status(real) if real else None
        shown = folder not in self._new_folders and name in self._view.real(folder)
        if kind == "folder" and source and not seen:
            self._new_folders.add(path)
            if obstacle:
                self._blocked[path] = obstacle
            if status and stat.S_ISDIR(status.st_mode):
                return
        # Skip the deletion of what was only ever on the stage.
        if not source and not shown and (seen or not (status and self._is_newer(status))):
            return
        same = bool(source and real and status and self._mover.is_same(source, real))
        same = same and obstacle not in (CLOSED, FIXED_MODE)
        if same and link:
            self._unchanged.add(path)
        certificate = kind == "file" and may_be_certificate(name)
        for cursor, file in ((self._left, source), (self._real, real if status else None)):
            certificate = certificate and (not file or holds_certificate(cursor, file))
        changed = Changed(path, kind, status is None, certificate)
        fate, reason = self._judge.ruling(changed, lambda: bool(self._ignored(changed)))
        if fate is Fate.APPLIED and source and planted_repository(path, self._versions):
            fate, reason = Fate.HELD, _PLANTED
        elif fate is Fate.APPLIED and self._others.obeying(path):
            fate, reason = Fate.HELD, _OBEYED
        if fate is Fate.KEPT or (obstacle and self._ignored(changed)):
            # A package that is installed again brings its hidden files once more.
            is_reinstalled = bool(status) and not shown and is_in_package(path)
            is_worth_naming = bool(reason or obstacle) and not same and not is_reinstalled
            if fate is not Fate.KEPT:
                self.obstructed[path] = obstacle
            self._keep(difference, changed, is_worth_naming=is_worth_naming)
        elif same and shown and status and (fate is not Fate.APPLIED or not owns(status)):
            if source and self._is_touched(source, status):
                self.remarks[path] = _NOT_DATED.format(reason or _FOREIGN)
        elif fate is Fate.DROPPED:
            self.dropped[path] = reason
        elif why := obstacle or self._obstacle(source, shown, status):
            self.dropped[path] = why
        elif real and not same and self._names_a_program(real):
            self.dropped[path] = _RUNNING
        elif fate is Fate.HELD and not self._may_wait:
            self.dropped[path] = f"{reason}, and it is too late to ask"
        else:
            if seen != real and status and not self._is_newer(status):
                # The command saw the stage's own entry, and the real one lay unchanged under it.
                stamp = Stamp.of(status)
            self.changes.append(Change(path, source, stamp if shown else None, move=True))
            if fate is Fate.HELD:
                self.gated[path] = reason
            if not source and status and link_of(status):
                self._unlinked[status.st_size, status.st_mtime_ns] = path
            if source and kind == "file" and mode & (stat.S_ISUID | stat.S_ISGID) and not same:
                self.remarks[path] = "it lands without its set-user-id or set-group-id bit"

    @cached_property
    def _sources(self) -> dict[str, str]:
        """By folded path, since the disk may ignore case."""
        return {fold(each.path): each.source for each in self._differences if each.source}

    def place(self, path: str) -> str | None:
        """Where the newest content of `path` lies."""
        return next(iter(self._versions(path)), None)

    def _versions(self, path: str) -> list[str]:
        places = (self._sources.get(fold(path)), locate(self._view.copy, path))
        return [place for place in places if place and os.path.lexists(place)]

    def _keep(self, difference: Difference, changed: Changed, *, is_worth_naming: bool) -> None:
        # A folder that is deleted on the stage would hide what Write puts there later.
        if difference.source or changed.kind != "folder" or not self._judge.may_fill(changed.path):
            self.kept.append(difference)
        top = self._ignored(changed) if is_worth_naming else None
        if top and not self.ignores.is_cache(top):
            self.ignored.add(top)
            self.has_diverted |= bool(difference.source) and changed.path not in self.obstructed

    def _ignored(self, changed: Changed) -> str | None:
        return self.ignores.outermost(changed.path, folder=changed.kind == "folder")

    def _obstacle(
        self, source: str | None, shown: bool, status: os.stat_result | None
    ) -> str | None:
        """Why a change that the rules allow cannot be made."""
        if status and not shown and not self._is_newer(status):
            return "a file of that name is hidden from commands"
        if source and self._is_stand_in(source):
            return "it holds only the note that git shows in place of a hidden file"
        return None

    def _names_a_program(self, real: str) -> bool:
        """Whether it is a live pid file, which a command with a /proc of its own takes for stale.

        A number from a container or a sandbox is often 1, or that of a kernel thread here.
        """
        if real.endswith(".pid"):
            with suppress(OSError, ValueError), self._real.open(real) as file:
                pid = int(file.readline(32))
                return pid > 1 and bool(Path(f"/proc/{pid}/cmdline").read_bytes())
        return False

    def _is_touched(self, source: str, real: os.stat_result) -> bool:
        """Whether a file only has another time, on which a build tool might depend."""
        left = self._left.status(source) if stat.S_ISREG(real.st_mode) else None
        return left is not None and left.st_mtime_ns != real.st_mtime_ns

    def _is_newer(self, status: os.stat_result) -> bool:
        """A time in the future comes from a file server's clock, and tells nothing."""
        return self._view.since <= status.st_ctime_ns <= time.time_ns()

    def _is_stand_in(self, source: str) -> bool:
        left = self._left.status(source)
        if not left or not stat.S_ISREG(left.st_mode) or left.st_size not in NOTE_SIZES:
            return False
        with self._left.open(source) as file:
            return is_note(file.read().replace(b"\r\n", b"\n"))
