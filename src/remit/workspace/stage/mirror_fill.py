"""Bringing a mirror in step with a view, also under processes that still run."""

import errno
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from functools import cached_property, partial

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor
from remit.policy.paths import GIT
from remit.workspace.changes.sieve import is_in_use
from remit.workspace.changes.spellings import contested
from remit.workspace.git.restamping import Copy, restamped
from remit.workspace.stage.layers import locate, time_of
from remit.workspace.stage.mirror_state import (
    PASSING,
    SIGNPOST,
    WAY,
    Marks,
    MirrorState,
    ignores_of,
    make_link,
    marks_at,
    marks_in,
    marks_of,
    unsettled,
    wait_out_tick,
    write_file,
)
from remit.workspace.stage.view import View
from remit.workspace.view.scopes import ways_to

_REWRITE = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_LARGE = 2 << 20


class Filling:
    """One pass that brings a mirror in step. `newest` is the time of the last file that it made."""

    def __init__(
        self,
        mirror: MirrorState,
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
        # The sources that it has given an older time under a running process, with that time.
        self.rewound: dict[str, int] = {}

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
                time_ns = marks[2] if marks != WAY else self._time_of_way(path)
                if self.folder(path) or not shown_ns or (is_idle and time_ns not in (0, shown_ns)):
                    index.own[name] = unsettled(index.own[name][0], self._date(path, time_ns))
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
        if (present := own.status(place)) and marks_of(present) == folders[git].own["index"]:
            with own.open(place) as shown:
                if shown.read() == content:
                    return
            with open(own.descriptor(place, _REWRITE), "wb") as new:
                new.write(content)
                new.flush()
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                made = os.fstat(new.fileno())
            folders[git].own["index"], self.newest = marks_of(made), made.st_ctime_ns

    def _wanted(self, folder: str) -> tuple[dict[str, Marks], dict[str, str]]:
        """The source of each entry, and where those lie that come from a layer."""
        if leading := self._ways.get(folder or "/"):
            signposts = dict.fromkeys(self._signposts.get(folder or "/", ()), SIGNPOST)
            return signposts | dict.fromkeys(leading, WAY), {}
        if self._view.is_plain(folder):
            return marks_in(self._sources, folder, self._view.real_names(folder)), {}
        places = self._view.entries(folder)
        return marks_at(self._sources, places), places

    def _update(self, folder: str, wanted: dict[str, Marks], places: dict[str, str]) -> None:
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
                if error.errno not in PASSING:
                    raise
                if error.errno != errno.EEXIST:
                    self._remove(folder, name)
        if is_closed:
            self._own.chmod(place, present.st_mode)
        twins = contested(f"/{name}" for name in wanted)
        for name in twins.difference(self._own.names(place) if twins else ()):
            if self._own.status(f"{place}/{name}"):
                raise OSError(f"that disk ignores case, so {folder}/{name} meets another name")

    def _entry(self, folder: str, name: str, source: str, marks: Marks) -> None:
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
            is_real = marks != WAY or (path in self._view.areas and os.path.isdir(path))
            mode = self._shown_mode(source, marks[0] | 0o700) if is_real else marks[0]
            if not present or present.st_mode != mode:
                own.chmod(place, mode)
            index.own[name], index.copied[name] = unsettled(mode), marks
            return
        wait_out_tick(marks[3])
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
            index.own[name], index.copied[name] = marks_of(made), marks
            self.newest = made.st_ctime_ns
            if present and made.st_mtime_ns < present.st_mtime_ns and self._is_live_source(path):
                self.rewound[path] = made.st_mtime_ns

    def _has_just_been_removed(
        self, seen: Marks | None, present: os.stat_result | None, wanted: Marks
    ) -> bool:
        """Whether a process that still runs has taken it away since `differences` saw it."""
        if self._mirror.handed is None or not seen or wanted in (WAY, SIGNPOST):
            return False
        if not present:
            return True
        is_replaced = stat.S_ISDIR(wanted[0]) and not stat.S_ISDIR(present.st_mode)
        return is_replaced and marks_of(present) != seen

    def _leave_removed(self, folder: str, name: str, source: str, marks: Marks) -> None:
        """Let the next `differences` find the removal, which lands if the process knew `source`."""
        mirror, index, path = self._mirror, self._mirror.of(folder), f"{folder}/{name}"
        if stat.S_ISDIR(marks[0]):
            is_in_step = stat.S_ISDIR(index.own[name][0])
        else:
            has_landed = (mirror.handed or {}).get(path, "") == self._sources.content_id(source)
            is_in_step = has_landed or mirror.earlier.get(path) == marks
        if is_in_step:
            index.copied[name] = marks
        else:
            # No file has these marks, so the removal will count as a conflict.
            index.copied.setdefault(name, unsettled(stat.S_IFREG))

    def _is_live_source(self, path: str) -> bool:
        """Whether a process runs, and the file is neither git's own nor ignored by git."""
        if self._mirror.handed is None or f"/{GIT}/" in path:
            return False
        return not self._ignores.outermost(path, folder=False)

    def _replace(self, folder: str, name: str, source: str, marks: Marks) -> None:
        mirror, path = self._mirror, f"{folder}/{name}"
        place = mirror.prefix + path
        if name in mirror.of(folder).own:
            self._remove(folder, name)
        if marks == SIGNPOST:
            make_link(self._own, place, path)
        elif stat.S_ISLNK(marks[0]):
            make_link(self._own, place, mirror.relocation.inward(self._sources.target(source)))
            self._own.set_time(place, marks[2])
        else:
            self._copy(path, source)

    def _may_be_watched(self, path: str, present: os.stat_result, marks: Marks) -> bool:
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
            if marks_of(os.fstat(file.fileno())) != marks_of(present):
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
        is_changed = marks_of(status) != self._mirror.of(folder).own[name]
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
            write_file(self._own, prefix + path, content or old, mode, status)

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
        return ignores_of(self._view)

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
