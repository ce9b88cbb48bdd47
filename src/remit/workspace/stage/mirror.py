"""The stage as a mirror: a real folder that is kept in step with a view by `stat`.

A process may change it at any moment, so every path in it is reached without following a link.
"""

import errno
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from remit.fs.clones import clone
from remit.fs.descriptors import closing
from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, Mover, Stamp, mover
from remit.policy.paths import GIT
from remit.workspace.changes.sieve import is_in_use
from remit.workspace.changes.spellings import contested
from remit.workspace.git.restamping import Copy, FreshCopies, restamped
from remit.workspace.stage.layers import locate, time_of
from remit.workspace.stage.relocation import NamesMirror, Relocation
from remit.workspace.stage.view import (
    DEEPEST_CHANGE,
    FIXED_MODE,
    Difference,
    View,
    link_of,
    opened_up,
)
from remit.workspace.view.scopes import ways_to

# The fields of a `Stamp`, as a plain tuple, which is quicker to make and can be stored.
_Marks = tuple[int, int, int, int, int]
_marks = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_REWRITE = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_LARGE = 2 << 20
# Two changes within one tick of the kernel's clock can get the same time.
_TICK_NS = 11_000_000
# What changed or closed while it was copied is left out until the next time.
_PASSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EEXIST, errno.EINVAL)
# Two entries have no source: a folder that only leads to an area, and a link to the real path.
_WAY: _Marks = (stat.S_IFDIR | 0o755, 0, 0, 0, 0)
_SIGNPOST: _Marks = (stat.S_IFLNK, 0, 0, 0, 0)
_NAMES_MIRROR = (
    "it names the mirror, the copy on which commands work here, in a form that cannot be translated"
)


class FolderIndex(NamedTuple):
    """What is known of one folder of a mirror, by name.

    `own` has each entry as it was last seen there. `copied` has the source of each entry that is
    still a true copy, as it was when copied.
    """

    own: dict[str, _Marks]
    copied: dict[str, _Marks]


class Mirror:
    """Each path lies at `prefix` + that path. `show` and `differences` take turns."""

    def __init__(self, prefix: str, index: dict[str, FolderIndex]) -> None:
        self.prefix, self.index = prefix, index
        self.relocation = Relocation()
        # False if it holds what cannot be accounted for, and so must not be used again.
        self.is_sound = True
        self.is_interrupted = False
        # While a process runs: the content id of each file that `differences` has just handed over.
        self.handed: dict[str, str | None] | None = None
        # And the source that each of those had been copied from.
        self.earlier: dict[str, _Marks] = {}
        # The files that such a process wrote, and that count as copies for as long as it runs.
        self.adopted: set[str] = set()
        # The new time of each folder in which `differences` has just found one.
        self.times: dict[str, int] = {}
        # The files that `show` could not bring in step, because such a process is writing to them.
        # Their changes must not land, since they would replace a version that it never saw.
        self.behind: set[str] = set()
        # The sources that `show` has just given an older time under such a process.
        self.rewound: list[str] = []
        self.fresh = FreshCopies()
        self._is_indexed = False

    def show(self, view: View, relocation: Relocation, signposts: Collection[str]) -> None:
        """Make it hold just what `view` holds, and a link to each of `signposts`."""
        self.is_interrupted, was_behind, self.behind = False, self.behind, set()
        self.rewound = []
        self.fresh.begin()
        try:
            if not self._is_indexed:
                self.relocation = Relocation()
                self.differences(view, busy=False)
            self.relocation, self._is_indexed = relocation, False
            with Cursor() as sources, Cursor() as own:
                filling = _Filling(self, view, signposts, was_behind, sources, own)
                filling.folder("")
                for path, folder in view.git_folders().items():
                    given = view.stand_ins[path]
                    filling.restamp(os.path.dirname(path), folder, given.folder, given.storage)
        except (OSError, RecursionError) as error:
            self.is_sound = False
            raise OSError(str(error)) from None
        _wait_out_tick(filling.newest)
        self.fresh.wait()

    def interrupt(self) -> None:
        """Have `show`, in another thread, give up."""
        self.is_interrupted = True

    def differences(self, view: View, *, busy: bool) -> list[Difference]:
        """What has changed since `show`. While it is `busy`, each source is a snapshot."""
        self.handed, self.earlier, self.times = {} if busy else None, {}, {}
        with Cursor() as cursor, Cursor() as snapshots:
            snapshots.remove(f"{self.prefix}.snapshots")
            opened_up(cursor, self.prefix)
            scan = _Scan(self, view, cursor, snapshots)
            scan.folder("", has_same_names=False)
        while self.adopted and not busy:
            folder, _, name = self.adopted.pop().rpartition("/")
            self.of(folder).copied.pop(name, None)
        self._is_indexed = True
        with mover() as moving:
            for path, source, seen in (each[:3] for each in scan.found):
                if path in self.fresh.marks and source and seen:
                    folder, _, name = path.rpartition("/")
                    self.fresh.check(path, self.of(folder).own[name], moving.is_same(source, seen))
        return _with_whole_folders_held(scan.found, view)

    def put_off(self, files: Iterable[Difference]) -> None:
        """Have `show` leave these files as they are, and the next `differences` find them again."""
        for each in files:
            folder, _, name = each.path.rpartition("/")
            self.of(folder).own[name] = _unsettled(each.mode)
            if copied := self.earlier.pop(each.path, None):
                self.of(folder).copied[name] = copied

    def is_being_written(self, path: str) -> bool:
        """Whether a process that still runs has that file open for writing."""
        with Cursor() as cursor:
            return self.handed is not None and is_in_use(cursor, self.prefix + path)

    def of(self, folder: str) -> FolderIndex:
        return self.index.get(folder) or self.index.setdefault(folder, FolderIndex({}, {}))


class _Scan:
    """One pass that finds what processes have changed in a mirror."""

    def __init__(self, mirror: Mirror, view: View, cursor: Cursor, snapshots: Cursor) -> None:
        self._mirror, self._view, self._cursor, self._snapshots = mirror, view, cursor, snapshots
        self._entries = cache(view.entries)
        self.found: list[Difference] = []
        # Translating a file parts it from its hard links, and the last of them then looks alone.
        self._linked: set[int] = set()

    def folder(self, folder: str, *, has_same_names: bool) -> None:
        if folder.count("/") >= DEEPEST_CHANGE:
            self._mirror.is_sound = False
            return
        place, own = self._mirror.prefix + folder, self._mirror.of(folder).own
        names = own if has_same_names else self._cursor.names(place)
        now = _marks_in(self._cursor, place, names)
        for name in () if now == own else own.keys() - now.keys():
            self._deleted(folder, name)
        for name, marks in now.items():
            is_same = marks == own.get(name)
            try:
                if not is_same:
                    self._changed(folder, name)
                if stat.S_ISDIR(marks[0]):
                    self.folder(f"{folder}/{name}", has_same_names=is_same)
            except OSError as error:
                # A process that still runs has replaced it again, which the next pass will find.
                if error.errno not in _PASSING or self._mirror.handed is None:
                    raise
                own[name] = _unsettled(marks[0])

    def _changed(self, folder: str, name: str) -> None:
        mirror, path = self._mirror, f"{folder}/{name}"
        own, (status, closed) = mirror.of(folder).own, opened_up(self._cursor, mirror.prefix + path)
        if status is None:
            return
        _wait_out_tick(status.st_ctime_ns)
        mode, (was, _, last_ns, *_) = status.st_mode, own.get(name, _unsettled(0))
        own[name] = _marks(status)
        if not stat.S_ISDIR(mode):
            self._emptied(path)
        else:
            if status.st_mtime_ns != last_ns and self._view.holds(path):
                mirror.times[path] = status.st_mtime_ns
            if mode == was and not closed and name in mirror.of(folder).copied:
                return
        link = status.st_ino if status.st_ino in self._linked else link_of(status)
        if link and mirror.handed is None:
            self._linked.add(link)
        source, obstacle = self._handed_over(path, status)
        found = self._difference(folder, name, source, mode)
        if stat.S_ISDIR(was) and path in self._view.areas:
            found, obstacle = found._replace(seen=path), FIXED_MODE
        self.found.append(found._replace(obstacle=closed or obstacle, link=link))

    def _deleted(self, folder: str, name: str) -> None:
        self._emptied(f"{folder}/{name}")
        mode = self._mirror.of(folder).own.pop(name)[0]
        self.found.append(self._difference(folder, name, None, mode))

    def _emptied(self, folder: str) -> None:
        if index := self._mirror.index.get(folder):
            for name in list(index.own):
                self._deleted(folder, name)
            del self._mirror.index[folder]

    def _difference(self, folder: str, name: str, source: str | None, mode: int) -> Difference:
        index, path = self._mirror.of(folder), f"{folder}/{name}"
        copied = index.copied.pop(name, None)
        if not copied or copied in (_WAY, _SIGNPOST):
            return Difference(path, source, None, mode)
        if self._mirror.handed is not None:
            self._mirror.earlier[path] = copied
        return Difference(path, source, self._entries(folder).get(name, path), mode, Stamp(*copied))

    def _handed_over(self, path: str, status: os.stat_result) -> tuple[str, str]:
        """A source that the stage may take away, and why it must not land, if it must not."""
        mirror, cursor, source = self._mirror, self._cursor, self._mirror.prefix + path
        is_folder = stat.S_ISDIR(status.st_mode)
        if not (is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return source, ""
        if mirror.handed is not None:
            cursor, source = self._snapshots, f"{mirror.prefix}.snapshots{path}"
            os.makedirs(source if is_folder else os.path.dirname(source), exist_ok=True)
            if is_folder:
                cursor.chmod(source, status.st_mode | 0o700)
            else:
                Mover(self._cursor, cursor).copy(mirror.prefix + path, source, bits=0o777)
        obstacle = ""
        try:
            if mirror.relocation.prefix and mirror.relocation.mark in path:
                raise NamesMirror
            if mirror.relocation.prefix and not is_folder:
                _translate_outward(cursor, source, status, mirror.relocation)
        except NamesMirror:
            obstacle = _NAMES_MIRROR
        if mirror.handed is not None and not is_folder:
            mirror.handed[path] = cursor.content_id(source)
        return source, obstacle


class _Filling:
    """One pass that brings a mirror in step. `newest` is the time of the last file that it made."""

    def __init__(
        self,
        mirror: Mirror,
        view: View,
        signposts: Collection[str],
        was_behind: Collection[str],
        sources: Cursor,
        own: Cursor,
    ) -> None:
        # The files that once were copies, and that a process has changed since.
        self._former_copies = {*was_behind, *mirror.earlier}
        self._mirror, self._view, self._sources, self._own = mirror, view, sources, own
        self._ways, self._signposts = ways_to(view.areas), ways_to(signposts)
        self.newest = 0

    def folder(self, folder: str) -> bool:
        """Whether any of its own entries had to change."""
        if self._mirror.is_interrupted:
            return False
        index, (wanted, places) = self._mirror.of(folder), self._wanted(folder)
        if is_behind := wanted != index.copied or len(wanted) != len(index.own):
            self._update(folder, wanted, places)
        is_idle = self._mirror.handed is None
        for name, marks in index.copied.items():
            if stat.S_ISDIR(marks[0]):
                path, shown_ns = f"{folder}/{name}", index.own[name][2]
                time_ns = marks[2] if marks != _WAY else self._time_of_way(path)
                if self.folder(path) or not shown_ns or (is_idle and time_ns not in (0, shown_ns)):
                    index.own[name] = _unsettled(index.own[name][0], self._date(path, time_ns))
        return is_behind

    def _time_of_way(self, path: str) -> int:
        return time_of(locate(self._view.copy, path)) if path in self._view.areas else 0

    def _date(self, folder: str, time_ns: int) -> int:
        """Give a folder the time of its source, for `make`, and return the time that it now has.

        Under a running process, time never goes back.
        """
        place = self._mirror.prefix + folder
        if time_ns and self._mirror.handed is None:
            self._own.set_time(place, time_ns)
        return status.st_mtime_ns if (status := self._own.status(place)) else 0

    def restamp(self, top: str, git: str, original: str, storage: Mapping[str, str]) -> None:
        """Have the index in the folder `git`, a copy of `original`, describe the mirror's files."""
        folders, own = self._mirror.index, self._own
        if git not in folders or "index" not in folders[git].copied:
            return

        def copy_of(path: str) -> Copy | None:
            folder, _, name = f"{top}/{path}".rpartition("/")
            index = folders.get(folder)
            if not index or name not in index.copied:
                return None
            self._mirror.fresh.note(f"{top}/{path}", copy := (index.copied[name], index.own[name]))
            return copy

        with open(f"{original}/index", "rb") as file:
            status, hashing = os.fstat(file.fileno()), storage.get("extensions.objectformat")
            content = restamped(file.read(), hashing or "sha1", copy_of)
        place = f"{self._mirror.prefix}{git}/index"
        # A process that still runs may have replaced it.
        if (present := own.status(place)) and _marks(present) == folders[git].own["index"]:
            with own.open(place) as shown:
                if shown.read() == content:
                    return
            with open(own.descriptor(place, _REWRITE), "wb") as new:
                new.write(content)
                new.flush()
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                made = os.fstat(new.fileno())
            folders[git].own["index"], self.newest = _marks(made), made.st_ctime_ns

    def _wanted(self, folder: str) -> tuple[dict[str, _Marks], dict[str, str]]:
        """The source of each entry, and where those lie that come from a layer."""
        if leading := self._ways.get(folder or "/"):
            signposts = dict.fromkeys(self._signposts.get(folder or "/", ()), _SIGNPOST)
            return signposts | dict.fromkeys(leading, _WAY), {}
        if self._view.is_plain(folder):
            return _marks_in(self._sources, folder, self._view.real_names(folder)), {}
        places = self._view.entries(folder)
        return _marks_at(self._sources, places), places

    def _update(self, folder: str, wanted: dict[str, _Marks], places: dict[str, str]) -> None:
        index, place = self._mirror.of(folder), self._mirror.prefix + folder
        present = self._own.status(place)
        if not present or not stat.S_ISDIR(present.st_mode):
            for name in index.own.keys() & wanted.keys():
                self._leave_removed(
                    folder, name, places.get(name, f"{folder}/{name}"), wanted[name]
                )
            return
        if is_closed := not present.st_mode & stat.S_IWUSR:
            self._own.chmod(place, present.st_mode | stat.S_IWUSR)
        for name in index.own.keys() - wanted.keys():
            if not self._own.status(f"{place}/{name}"):
                # A process may make it anew at any moment.
                self._forget(folder, name)
            elif not self._is_in_use(folder, name):
                self._remove(folder, name)
            elif name in index.copied or f"{folder}/{name}" in self._former_copies:
                self._mirror.behind.add(f"{folder}/{name}")
        for name, marks in wanted.items():
            try:
                if index.copied.get(name) != marks:
                    self._entry(folder, name, places.get(name, f"{folder}/{name}"), marks)
            except OSError as error:
                if error.errno not in _PASSING:
                    raise
                if error.errno != errno.EEXIST:
                    self._remove(folder, name)
        if is_closed:
            self._own.chmod(place, present.st_mode)
        twins = contested(f"/{name}" for name in wanted)
        for name in twins.difference(self._own.names(place) if twins else ()):
            if self._own.status(f"{place}/{name}"):
                raise OSError(f"that disk ignores case, so {folder}/{name} meets another name")

    def _entry(self, folder: str, name: str, source: str, marks: _Marks) -> None:
        mirror, own, path = self._mirror, self._own, f"{folder}/{name}"
        index, place = mirror.of(folder), mirror.prefix + path
        present = own.status(place) if name in index.own or stat.S_ISDIR(marks[0]) else None
        if self._has_just_been_removed(index.own.get(name), present, marks):
            self._leave_removed(folder, name, source, marks)
            return
        if stat.S_ISDIR(marks[0]):
            if not present or not stat.S_ISDIR(present.st_mode):
                self._remove(folder, name)
                own.mkdir(place, 0o700)
            is_real = marks != _WAY or (path in self._view.areas and os.path.isdir(path))
            mode = self._shown_mode(source, marks[0] | 0o700) if is_real else marks[0]
            if not present or present.st_mode != mode:
                own.chmod(place, mode)
            index.own[name], index.copied[name] = _unsettled(mode), marks
            return
        _wait_out_tick(marks[3])
        if present and mirror.handed is not None:
            # A process that still runs keeps a file that has landed, or that it is still writing.
            content = self._sources.content_id(source)
            has_landed = mirror.handed.get(path, "") == content
            if has_landed or self._is_in_use(folder, name):
                # Its next change can land, unless someone else has changed the real file.
                is_in_step = has_landed or mirror.earlier.get(path) == marks
                if is_in_step or own.content_id(place) == content:
                    index.copied[name] = marks
                    mirror.adopted.add(path)
                else:
                    mirror.behind.add(path)
                return
        if present and self._may_be_watched(path, present, marks):
            self._rewrite(path, source, present)
        else:
            self._replace(folder, name, source, marks)
        if made := own.status(place):
            index.own[name], index.copied[name] = _marks(made), marks
            self.newest = made.st_ctime_ns
            if present and made.st_mtime_ns < present.st_mtime_ns and self._is_live_source(path):
                mirror.rewound.append(path)

    def _has_just_been_removed(
        self, seen: _Marks | None, present: os.stat_result | None, wanted: _Marks
    ) -> bool:
        """Whether a process that still runs has taken it away since `differences` saw it."""
        if self._mirror.handed is None or not seen or wanted in (_WAY, _SIGNPOST):
            return False
        if not present:
            return True
        is_replaced = stat.S_ISDIR(wanted[0]) and not stat.S_ISDIR(present.st_mode)
        return is_replaced and _marks(present) != seen

    def _leave_removed(self, folder: str, name: str, source: str, marks: _Marks) -> None:
        """Let the next `differences` find the removal, which lands if the process knew `source`."""
        mirror, index, path = self._mirror, self._mirror.of(folder), f"{folder}/{name}"
        if stat.S_ISDIR(marks[0]):
            is_in_step = stat.S_ISDIR(index.own[name][0])
        else:
            has_landed = (mirror.handed or {}).get(path, "") == self._sources.content_id(source)
            is_in_step = has_landed or mirror.earlier.get(path) == marks
        if is_in_step:
            index.copied[name] = marks

    def _is_live_source(self, path: str) -> bool:
        """Whether a process runs, and the file is neither git's own nor ignored by git."""
        if self._mirror.handed is None or f"/{GIT}/" in path:
            return False
        return not self._ignores.outermost(path, folder=False)

    def _replace(self, folder: str, name: str, source: str, marks: _Marks) -> None:
        mirror, path = self._mirror, f"{folder}/{name}"
        place = mirror.prefix + path
        if name in mirror.of(folder).own:
            self._remove(folder, name)
        if marks == _SIGNPOST:
            _link(self._own, place, path)
        elif stat.S_ISLNK(marks[0]):
            _link(self._own, place, mirror.relocation.inward(self._sources.target(source)))
            self._own.set_time(place, marks[2])
        else:
            self._copy(path, source)

    def _may_be_watched(self, path: str, present: os.stat_result, marks: _Marks) -> bool:
        """Whether it is a source file under a running process, and so should keep its inode.

        A watcher such as `node --watch` follows the inode, and would miss every later edit. But
        programs, packages and git's files may be mapped or running, so those are replaced.
        """
        mode = present.st_mode
        if mode != marks[0] or not stat.S_ISREG(mode):
            return False
        is_plain = mode & stat.S_IRWXU == stat.S_IRUSR | stat.S_IWUSR and marks[1] <= _LARGE
        # Another name of the file could lie outside the mirror.
        return is_plain and present.st_nlink <= 1 and self._is_live_source(path)

    def _rewrite(self, path: str, source: str, present: os.stat_result) -> None:
        with self._sources.open(source) as old:
            status = os.fstat(old.fileno())
            content = self._mirror.relocation.content_inward(old, partial(self._is_generated, path))
            old.seek(0)
            content = content or old.read()
        with open(self._own.descriptor(self._mirror.prefix + path, _REWRITE), "wb") as file:
            if _marks(os.fstat(file.fileno())) != _marks(present):
                raise FileExistsError(errno.EEXIST, "a process has just changed it", path)
            file.write(content)
            file.truncate()
            os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def _is_in_use(self, folder: str, name: str) -> bool:
        """Whether a process that still runs is writing to it, or may be listening on it."""
        place = f"{self._mirror.prefix}{folder}/{name}"
        if self._mirror.handed is None or not (status := self._own.status(place)):
            return False
        is_special = stat.S_ISSOCK(status.st_mode) or stat.S_ISFIFO(status.st_mode)
        is_changed = _marks(status) != self._mirror.of(folder).own[name]
        return is_special or is_changed or is_in_use(self._own, place)

    def _copy(self, path: str, source: str) -> None:
        prefix = self._mirror.prefix
        with self._sources.open(source) as old:
            status = os.fstat(old.fileno())
            # A mirror never takes the last gigabyte of a disk.
            size = status.st_blocks * 512
            if size > _LARGE and size > shutil.disk_usage(prefix).free - 2**30:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
            is_own = status.st_uid == os.getuid()
            mode = status.st_mode if is_own else self._shown_mode(source, status.st_mode | 0o600)
            content = self._mirror.relocation.content_inward(old, partial(self._is_generated, path))
            _write(self._own, prefix + path, content or old, mode, status)

    def _shown_mode(self, source: str, mode: int) -> int:
        """All in a mirror is the user's own, so what they cannot change is shown as read-only."""
        folder, name = self._sources.at(source)
        return mode if os.access(name, os.W_OK, dir_fd=folder) else mode & ~stat.S_IWUSR

    def _is_generated(self, path: str) -> bool:
        """Whether a tool wrote it, so that the paths in it are there to be followed."""
        folder, name = os.path.split(path)
        if folder.endswith("/bin") and "pyvenv.cfg" in self._view.entries(os.path.dirname(folder)):
            return True
        is_editable = name.startswith("__editable__") or name.endswith((".pth", ".egg-link"))
        if is_editable or folder.endswith(("/node_modules/.bin", f"/{GIT}/hooks")):
            return True
        # A short path such as /app often means something else.
        is_telling = self._view.places.workspace.count("/") > 1
        return is_telling and bool(self._ignores.outermost(path, folder=False))

    @cached_property
    def _ignores(self) -> Ignores:
        return _ignores_of(self._view)

    def _remove(self, folder: str, name: str) -> None:
        self._own.remove(f"{self._mirror.prefix}{folder}/{name}")
        self._forget(folder, name)

    def _forget(self, folder: str, name: str) -> None:
        index = self._mirror.of(folder)
        index.own.pop(name, None)
        index.copied.pop(name, None)
        forgotten = [f"{folder}/{name}"]
        for each in forgotten:
            if below := self._mirror.index.pop(each, None):
                forgotten += [f"{each}/{inner}" for inner in below.own]


def _with_whole_folders_held(found: list[Difference], view: View) -> list[Difference]:
    """If an old build product must stay, new records beside it would make it look up to date."""
    stale = [d.path for d in found if d.obstacle == _NAMES_MIRROR and os.path.lexists(d.path)]
    if not stale:
        return found
    ignores = _ignores_of(view)
    held = tuple(f"{top}/" for path in stale if (top := ignores.outermost(path, folder=False)))
    return [d._replace(obstacle=_NAMES_MIRROR) if d.path.startswith(held) else d for d in found]


def _ignores_of(view: View) -> Ignores:
    return Ignores(view.places.workspace, partial(locate, view.layers))


def _marks_in(cursor: Cursor, folder: str, names: Iterable[str]) -> dict[str, _Marks]:
    """Nearly all of a mirror's time is spent here."""
    try:
        inside, _ = cursor.at(f"{folder}/")
        return {name: _marks(os.lstat(name, dir_fd=inside)) for name in names}
    except OSError:
        return _marks_at(cursor, {name: f"{folder}/{name}" for name in names})


def _marks_at(cursor: Cursor, places: Mapping[str, str]) -> dict[str, _Marks]:
    found = {}
    for name, place in places.items():
        with suppress(PermissionError):
            if status := cursor.status(place):
                found[name] = _marks(status)
    return found


def _unsettled(mode: int, time_ns: int = 0) -> _Marks:
    """Marks that no entry has, so that the next scan looks at it closely."""
    return mode, 0, time_ns, 0, 0


def _translate_outward(
    cursor: Cursor, file: str, status: os.stat_result, relocation: Relocation
) -> None:
    if stat.S_ISLNK(status.st_mode):
        if (target := cursor.target(file)) != (outside := relocation.outward(target)):
            _clear(cursor, file)
            _link(cursor, file, outside)
        if relocation.mark in outside:
            raise NamesMirror
        return
    with cursor.open(file) as opened:
        content = relocation.content_outward(opened)
    if content is not None:
        _clear(cursor, file)
        _write(cursor, file, content, status.st_mode, status)


def _clear(cursor: Cursor, file: str) -> None:
    try:
        cursor.remove(file)
    except PermissionError:
        cursor.chmod(os.path.dirname(file), 0o755)
        cursor.remove(file)


def _link(cursor: Cursor, path: str, target: str) -> None:
    folder, name = cursor.at(path)
    os.symlink(target, name, dir_fd=folder)


def _write(
    cursor: Cursor, path: str, content: bytes | BinaryIO, mode: int, like: os.stat_result
) -> None:
    """Times are kept, since build tools and git go by them."""
    if isinstance(content, bytes):
        with open(cursor.descriptor(path, _CREATE), "wb") as file:
            file.write(content)
    else:
        clone(content, *cursor.at(path))
    with closing(cursor.descriptor(path)) as descriptor:
        os.fchmod(descriptor, mode & 0o777)
        os.utime(descriptor, ns=(like.st_atime_ns, like.st_mtime_ns))


def _wait_out_tick(changed: int) -> None:
    if 0 <= (age := time.time_ns() - changed) < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)
