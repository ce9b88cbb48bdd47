"""The stage as an overlay: the kernel shows the layers, and puts each change in an empty folder."""

import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from remit.fs.descriptors import closing
from remit.fs.folders import remove_tree
from remit.fs.nodes import Cursor, Stamp
from remit.policy.patterns import below
from remit.sandbox.inside.renames import MOVING
from remit.sandbox.profile import Overlay
from remit.workspace.changes import ChangeError
from remit.workspace.stage.layers import Layer, locate, mode_of, names_in, time_of
from remit.workspace.stage.view import (
    DEEPEST_CHANGE,
    FIXED_MODE,
    Difference,
    View,
    link_of,
    opened_up,
)
from remit.workspace.view.scopes import ways_to
from remit.workspace.view.survey import Found

_OPAQUE = "user.overlay.opaque"
# No file has this stamp. It stands for one that someone else has changed since the command saw it.
_OVERTAKEN = Stamp(0, -1, 0, 0, 0)


def can_show(view: View, *own: str) -> bool:
    """No layer may lie inside another, and the kernel cannot change another user's files."""
    others = (*own, *(layer.files for layer in view.copy))
    if any(below(path, area) for area in view.areas for path in others):
        return False
    if any(copy.top not in view.areas for copy in view.copy):
        return False
    return not any(view.holds(path) for path, each in view.found.listings.items() if each.foreign)


class Overlays:
    """One command's overlays. It writes below `folder`; `shared` is the run's temp folder.

    `differences` fills `times` with the new time of each folder that has one.
    """

    def __init__(self, view: View, folder: str, shared: str) -> None:
        self._view, self.times = view, dict[str, int]()
        self._tops: dict[str, os.stat_result] = {}
        os.makedirs(folder, mode=0o700, exist_ok=True)
        self._folder = tempfile.mkdtemp(prefix="overlay-", dir=folder)
        found = view.found
        gone = [f"{path}/{name}" for path, each in found.listings.items() for name in each.gone]
        self._hiding = self._whiteouts([*found.hidden, *gone], shared)
        deleted = list(_deletions(view.kept, ""))
        self._deleting = [self._whiteouts(deleted, shared)] if deleted else []
        self.mounts = tuple(self._mount(area, number) for number, area in enumerate(view.areas))

    def _whiteouts(self, paths: Iterable[str], shared: str) -> str:
        view = self._view
        inside = frozenset(path for path in paths if view.holds(path) and path not in view.areas)
        # A folder takes its mode and its time from the highest layer that has it.
        folders = sorted({*view.areas, *ways_to([*inside, *view.areas])} - {"/"})
        places = {path: locate(view.copy, path) or "" for path in folders}
        modes = tuple((path, mode_of(place)) for path, place in places.items())
        layer = _whiteout_layer(inside, modes, shared)
        for path, place in places.items():
            with suppress(OSError):
                os.utime(layer + path, ns=(time_ns := os.lstat(place).st_mtime_ns, time_ns))
        return layer

    def _mount(self, area: str, number: int) -> Overlay:
        view, folder = self._view, f"{self._folder}/{number}"
        lowers = [view.kept.file(area), *(layer + area for layer in self._deleting)]
        lowers += [*(layer.file(area) for layer in view.git), self._hiding + area]
        if not view.found.node(area).hidden:
            lowers += [*(copy.files for copy in view.copy if copy.top == area), area]
        for name in ("", "/upper", "/work", "/mounted"):
            os.mkdir(folder + name)
        if os.path.isdir(area):
            os.chmod(f"{folder}/upper", mode_of(area) | 0o500)
            time_ns = time_of(locate(view.copy, area))
            os.utime(f"{folder}/upper", ns=(time_ns, time_ns))
        self._tops[area] = os.lstat(f"{folder}/upper")
        return Overlay(area, tuple(path for path in lowers if stat.S_ISDIR(mode_of(path))), folder)

    def may_have_shown_hidden(self, now: Found) -> bool:
        """Whether a hidden file has been saved under an overlay since the view was made."""
        before = self._view.found
        return now is not before and any(map(self._view.holds, now.hidden - before.hidden))

    def differences(self) -> list[Difference]:
        found: list[Difference] = []
        with Cursor() as cursor:
            for area, _, folder in self.mounts:
                was, top = self._tops[area], os.lstat(upper := f"{folder}/upper")
                if top.st_mode != was.st_mode:
                    opened_up(cursor, upper)
                    found.append(Difference(area, upper, area, top.st_mode, obstacle=FIXED_MODE))
                if top.st_mtime_ns != was.st_mtime_ns:
                    self.times[area] = top.st_mtime_ns
                found += self._inside(cursor, area, upper, merges=True, existed=True)
        return found

    def _inside(
        self, cursor: Cursor, folder: str, upper: str, *, merges: bool, existed: bool
    ) -> Iterator[Difference]:
        """A folder that `merges` still shows what the lower layers hold."""
        before = self._view.entries(folder) if existed else {}
        names = cursor.names(upper) if folder.count("/") < DEEPEST_CHANGE else []
        for name in () if merges else before.keys() - names:
            yield from self._deleted(f"{folder}/{name}", before[name])
        for name in names:
            if name.startswith(MOVING):
                raise ChangeError(f"{folder}: it was stopped halfway through moving a folder there")
            path, source, seen = f"{folder}/{name}", f"{upper}/{name}", before.get(name)
            (status, obstacle), was = opened_up(cursor, source), mode_of(seen) if seen else 0
            if status is None or (stat.S_ISCHR(status.st_mode) and not status.st_rdev):
                yield from self._deleted(path, seen)
                continue
            mode = status.st_mode
            if stat.S_ISDIR(mode):
                if mode != was or obstacle:
                    yield self._difference(path, source, seen, mode, obstacle)
                both = stat.S_ISDIR(was)
                if status.st_mtime_ns != time_of(seen):
                    self.times[path] = status.st_mtime_ns
                through = merges and both and not _is_opaque(cursor, source)
                yield from self._inside(cursor, path, source, merges=through, existed=both)
            else:
                yield from (each for each in self._deleted(path, seen) if each.path != path)
                yield self._difference(path, source, seen, mode, obstacle, link_of(status))

    def _deleted(self, path: str, seen: str | None) -> Iterator[Difference]:
        mode = mode_of(seen) if seen else 0
        if stat.S_ISDIR(mode):
            for name, place in self._view.entries(path).items():
                yield from self._deleted(f"{path}/{name}", place)
        yield self._difference(path, None, seen, mode)

    def _difference(
        self,
        path: str,
        source: str | None,
        seen: str | None,
        mode: int,
        obstacle: str = "",
        link: int = 0,
    ) -> Difference:
        """Nothing recorded what the command saw, but what has not changed since is still that."""
        if not seen:
            return Difference(path, source, None, mode, None, obstacle, link)
        stamp, folder = _OVERTAKEN, os.path.dirname(path)
        with suppress(OSError):
            status, known = os.lstat(seen), self._view.found.listings.get(folder)
            # A time in the future comes from a file server's clock, and tells nothing.
            is_newer = self._view.since <= status.st_ctime_ns <= time.time_ns()
            # The files of a folder that was moved here keep their old times.
            is_moved = seen == path and known and os.lstat(folder).st_ino != known.inode
            if not is_moved and (stat.S_ISDIR(status.st_mode) or not is_newer):
                stamp = Stamp.of(status)
        return Difference(path, source, seen, mode, stamp, obstacle, link)

    def close(self) -> None:
        remove_tree(self._folder)


def remove_changed(folder: str, since: int) -> None:
    """Remove each entry of `folder` in which anything has changed since that time."""

    def has_changed(path: str) -> bool:
        status = cursor.status(path)
        if not status or status.st_ctime_ns >= since:
            return True
        names = cursor.names(path) if stat.S_ISDIR(status.st_mode) else []
        return any(has_changed(f"{path}/{name}") for name in names)

    with Cursor() as cursor:
        cursor.open_up(folder, os.lstat(folder), 0o700)
        for path in [f"{folder}/{name}" for name in cursor.names(folder)]:
            with suppress(OSError, RecursionError):
                if not has_changed(path):
                    continue
            cursor.remove(path)


def _is_opaque(cursor: Cursor, folder: str) -> bool:
    with suppress(OSError), closing(cursor.descriptor(folder)) as descriptor:
        return os.getxattr(descriptor, _OPAQUE) == b"y"
    return False


def _deletions(layer: Layer, folder: str) -> Iterator[str]:
    for name in names_in(layer.before + folder):
        path = f"{folder}/{name}"
        if not (mode := mode_of(layer.files + path)):
            yield path
        elif stat.S_ISDIR(mode):
            yield from _deletions(layer, path)


@lru_cache(maxsize=64)
def _whiteout_layer(paths: frozenset[str], folders: tuple[tuple[str, int], ...], home: str) -> str:
    """A layer that hides `paths`, even if the real files are replaced while it is mounted."""
    layer = tempfile.mkdtemp(prefix="whiteouts-", dir=home)
    for folder, _ in folders:
        os.mkdir(layer + folder)
    for path in paths:
        with suppress(FileExistsError):
            os.mknod(layer + path, stat.S_IFCHR, 0)
    for folder, mode in reversed(folders):
        if stat.S_ISDIR(mode):
            os.chmod(layer + folder, mode | 0o500)
    return layer
