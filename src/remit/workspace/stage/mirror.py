"""The stage as a mirror: a real folder that is kept in step with a view by `stat`.

A server may change it at any moment, so every path in it is reached without following a link.
"""

import errno
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from remit.fs.folders import TEMP_PREFIX
from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, Stamp
from remit.workspace.stage.layers import locate
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.view import DEEPEST_CHANGE, Difference, View, opened_up
from remit.workspace.view.areas import ways_to

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_LARGEST_TEXT = 2 << 20
# Two changes within one tick of the kernel's clock can get the same time.
_TICK_NS = 11_000_000
# What changed or closed while it was copied is left out until the next time.
_PASSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EEXIST, errno.EINVAL)
# In place of a source: a folder that only leads to an area, and a link to the real path.
_WAY, _SIGNPOST = "way", "signpost"


class _Record(NamedTuple):
    """An entry of the mirror had the status `own` when it was made from `source`, with `stamp`.

    It has no source once a command has changed it.
    """

    own: Stamp
    source: str | None = None
    stamp: Stamp | None = None


class Mirror:
    """Each path lies at `prefix` + that path. `rewritten` are files known to name the workspace."""

    def __init__(self, prefix: str, rewritten: set[str]) -> None:
        self.prefix, self.rewritten = prefix, rewritten
        self.records: dict[str, dict[str, _Record]] = {}
        self.relocation = Relocation()
        self.is_sound = True

    def show(self, view: View, relocation: Relocation, signposts: Collection[str]) -> None:
        """Make it hold just what `view` holds, and a link to each of `signposts`."""
        self.relocation = relocation
        with Cursor() as sources, Cursor() as own:
            filling = _Filling(self, view, signposts, sources, own)
            filling.folder("")
        _wait_out_tick(filling.newest)

    def differences(self) -> list[Difference]:
        with Cursor() as cursor:
            opened_up(cursor, self.prefix)
            return list(self._inside(cursor, ""))

    def _inside(self, cursor: Cursor, folder: str) -> Iterator[Difference]:
        if folder.count("/") >= DEEPEST_CHANGE:
            self.is_sound = False
            return
        records, names = self.records.setdefault(folder, {}), cursor.names(self.prefix + folder)
        for name in records.keys() - names:
            yield from self._deleted(f"{folder}/{name}", records.pop(name))
        for name in names:
            path, record = f"{folder}/{name}", records.get(name)
            source = self.prefix + path
            if (status := opened_up(cursor, source)) is None:
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            if record and (
                record.own.mode == status.st_mode if is_folder else record.own == Stamp.of(status)
            ):
                yield from self._inside(cursor, path) if is_folder else ()
                continue
            if record and not is_folder:
                yield from (each for each in self._deleted(path, record) if each.path != path)
            if self.relocation.prefix and not is_folder:
                status = self._rewritten_outward(cursor, path, status)
            records[name] = _Record(Stamp.of(status))
            if not name.startswith(TEMP_PREFIX):
                yield Difference(path, source, _seen(record), status.st_mode)
                yield from self._inside(cursor, path) if is_folder else ()

    def _deleted(self, path: str, record: _Record) -> Iterator[Difference]:
        for name, below in self.records.pop(path, {}).items():
            yield from self._deleted(f"{path}/{name}", below)
        yield Difference(path, None, _seen(record), record.own.mode)

    def _rewritten_outward(self, cursor: Cursor, path: str, was: os.stat_result) -> os.stat_result:
        """A virtualenv's scripts, say, must not name the mirror once they are in the workspace."""
        file, mark = self.prefix + path, os.fsencode(f"{self.prefix}/")
        if stat.S_ISLNK(was.st_mode):
            if (target := cursor.target(file)) != (outside := self.relocation.outward(target)):
                cursor.remove(file)
                _link(cursor, file, outside)
        elif stat.S_ISREG(was.st_mode) and was.st_size <= _LARGEST_TEXT:
            with cursor.open(file) as opened:
                content = opened.read(was.st_size)
            if mark not in content or b"\0" in content:
                return was
            cursor.remove(file)
            with open(cursor.descriptor(file, _CREATE), "wb", buffering=0) as new:
                new.write(content.replace(mark, b"/"))
                _dress(new.fileno(), was)
            self.rewritten.add(path)
        return cursor.status(file) or was


def _seen(record: _Record | None) -> str | None:
    return record.source if record and record.stamp else None


class _Filling:
    """One pass that brings a mirror in step. `newest` is the time of the last file that it made."""

    def __init__(
        self, mirror: Mirror, view: View, signposts: Collection[str], sources: Cursor, own: Cursor
    ) -> None:
        self._mirror, self._view, self._sources, self._own = mirror, view, sources, own
        self._ways, self._signposts = ways_to(view.areas), ways_to(signposts)
        self.newest = 0

    def folder(self, folder: str) -> None:
        records, wanted = self._mirror.records.setdefault(folder, {}), self._wanted(folder)
        for name in records.keys() - wanted.keys():
            self._remove(f"{folder}/{name}")
        for name, source in wanted.items():
            path = f"{folder}/{name}"
            try:
                self._entry(path, source, records.get(name))
            except OSError as error:
                if error.errno not in _PASSING:
                    raise
                if error.errno != errno.EEXIST:
                    self._remove(path)

    def _wanted(self, folder: str) -> dict[str, str]:
        if (folder or "/") not in self._ways:
            return self._view.entries(folder)
        signposts = dict.fromkeys(self._signposts.get(folder or "/", ()), _SIGNPOST)
        return signposts | dict.fromkeys(self._ways[folder or "/"], _WAY)

    def _entry(self, path: str, source: str, record: _Record | None) -> None:
        if source == _SIGNPOST:
            if not record or record.source != source:
                self._remove(path)
                _link(self._own, self._mirror.prefix + path, path)
                self._note(path, source, None)
        elif source == _WAY:
            self._folder(path, source, None)
        elif (status := self._sources.status(source)) is None:
            self._remove(path)
        elif stat.S_ISDIR(status.st_mode):
            self._folder(path, source, status)
        elif not record or record[1:] != (source, Stamp.of(status)):
            self._file(path, source, status, record)

    def _folder(self, path: str, source: str, status: os.stat_result | None) -> None:
        own, place = self._own, self._mirror.prefix + path
        mode = (status.st_mode if status else stat.S_IFDIR | 0o755) | 0o700
        if not (present := own.status(place)) or not stat.S_ISDIR(present.st_mode):
            self._remove(path)
            own.mkdir(place, mode)
            present = own.status(place)
        if not present or present.st_mode != mode:
            own.chmod(place, mode)
        self._note(path, source, status)
        self.folder(path)

    def _file(self, path: str, source: str, status: os.stat_result, record: _Record | None) -> None:
        own, place, relocation = self._own, self._mirror.prefix + path, self._mirror.relocation
        _wait_out_tick(status.st_ctime_ns)
        status = self._sources.status(source) or status
        if record and record.source is None and self._is_there(place, source, status):
            # A server may have it open.
            return self._note(path, source, status)
        if record:
            self._remove(path)
        if stat.S_ISLNK(status.st_mode):
            _link(own, place, relocation.inward(self._sources.target(source)))
        elif stat.S_ISREG(status.st_mode):
            self._copy(path, source, status)
        else:
            return None
        return self._note(path, source, status)

    def _is_there(self, place: str, source: str, status: os.stat_result) -> bool:
        """Through a second hard link, its last user could go on changing it."""
        present = self._own.status(place)
        if not present or present.st_nlink > 1 or Stamp.of(present)[:3] != Stamp.of(status)[:3]:
            return False
        path = place.removeprefix(self._mirror.prefix)
        if not stat.S_ISREG(status.st_mode) or path in self._mirror.rewritten:
            return False
        return self._own.content_id(place) == self._sources.content_id(source)

    def _copy(self, path: str, source: str, status: os.stat_result) -> None:
        place = self._mirror.prefix + path
        with self._sources.open(source) as old:
            if status.st_size > _LARGEST_TEXT and status.st_size > _free(self._mirror.prefix):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
            with open(self._own.descriptor(place, _CREATE), "wb") as new:
                if status.st_size > _LARGEST_TEXT:
                    shutil.copyfileobj(old, new, 1 << 20)
                else:
                    new.write(self._rewritten_inward(path, old.read()))
                new.flush()
                _dress(new.fileno(), status)

    def _rewritten_inward(self, path: str, content: bytes) -> bytes:
        workspace, relocation = self._view.survey.places.workspace, self._mirror.relocation
        if relocation.prefix and os.fsencode(workspace) in content and b"\0" not in content:
            # A short path such as /app often means something else.
            generated = workspace.count("/") > 1 and self._ignores.outermost(path, folder=False)
            if generated or path in self._mirror.rewritten or self._starts_programs(path):
                return os.fsencode(relocation.inward(os.fsdecode(content)))
        return content

    @cached_property
    def _ignores(self) -> Ignores:
        return Ignores(self._view.survey.places.workspace, partial(locate, self._view.layers))

    def _starts_programs(self, path: str) -> bool:
        """Whether it is a script of a virtualenv or of node_modules, or an editable install."""
        folder, name = os.path.split(path)
        if folder.endswith("/bin"):
            return "pyvenv.cfg" in self._view.entries(os.path.dirname(folder))
        editable = name.startswith("__editable__") or name.endswith((".pth", ".egg-link"))
        return editable or folder.endswith("/node_modules/.bin")

    def _note(self, path: str, source: str, status: os.stat_result | None) -> None:
        if present := self._own.status(self._mirror.prefix + path):
            folder, _, name = path.rpartition("/")
            stamp = Stamp.of(status) if status else None
            self._mirror.records[folder][name] = _Record(Stamp.of(present), source, stamp)
            if not stat.S_ISDIR(present.st_mode):
                self.newest = present.st_ctime_ns

    def _remove(self, path: str) -> None:
        self._own.remove(self._mirror.prefix + path)
        folder, _, name = path.rpartition("/")
        self._mirror.records[folder].pop(name, None)
        forgotten = [path]
        for each in forgotten:
            forgotten += [f"{each}/{below}" for below in self._mirror.records.pop(each, ())]


def _link(cursor: Cursor, path: str, target: str) -> None:
    folder, name = cursor.at(path)
    os.symlink(target, name, dir_fd=folder)


def _dress(descriptor: int, like: os.stat_result) -> None:
    """Times are kept, since build tools and git go by them."""
    os.fchmod(descriptor, like.st_mode & 0o777)
    os.utime(descriptor, ns=(like.st_atime_ns, like.st_mtime_ns))


def _free(folder: str) -> int:
    """A mirror never takes the last gigabyte of a disk."""
    return shutil.disk_usage(folder).free - 2**30


def _wait_out_tick(changed: int) -> None:
    if 0 <= (age := time.time_ns() - changed) < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)
