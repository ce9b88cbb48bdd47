"""Finding what processes have changed in a mirror."""

import os
import stat
from functools import cache

from remit.fs.nodes import Cursor, Mover, Stamp
from remit.workspace.stage.mirror_state import (
    PASSING,
    SIGNPOST,
    WAY,
    MirrorState,
    ignores_of,
    make_link,
    marks_in,
    marks_of,
    unsettled,
    wait_out_tick,
    write_file,
)
from remit.workspace.stage.relocation import NamesMirror, Relocation
from remit.workspace.stage.view import (
    DEEPEST_CHANGE,
    FIXED_MODE,
    Difference,
    View,
    link_of,
    opened_up,
)

_NAMES_MIRROR = (
    "it names the mirror, the copy on which commands work here, in a form that cannot be translated"
)


class Scan:
    """One pass that finds what processes have changed in a mirror."""

    def __init__(self, mirror: MirrorState, view: View, cursor: Cursor, snapshots: Cursor) -> None:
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
        now = marks_in(self._cursor, place, names)
        for name in () if now == own else own.keys() - now.keys():
            self._deleted(folder, name)
        for name, marks in now.items():
            is_same = marks == own.get(name)
            try:
                if not is_same:
                    self._changed(folder, name)
                # A process may have swapped it since, and what was reported is what counts.
                if name in own and stat.S_ISDIR(own[name][0]):
                    self.folder(f"{folder}/{name}", has_same_names=is_same)
            except OSError as error:
                # A process that still runs has replaced it again, which the next pass will find.
                if error.errno not in PASSING or self._mirror.handed is None:
                    raise
                own[name] = unsettled(own.get(name, marks)[0])

    def _changed(self, folder: str, name: str) -> None:
        mirror, path = self._mirror, f"{folder}/{name}"
        own, (status, closed) = mirror.of(folder).own, opened_up(self._cursor, mirror.prefix + path)
        if status is None:
            return
        wait_out_tick(status.st_ctime_ns)
        mode, (was, _, last_ns, *_) = status.st_mode, own.get(name, unsettled(0))
        own[name] = marks_of(status)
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
        if not copied or copied in (WAY, SIGNPOST):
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


def with_whole_folders_held(found: list[Difference], view: View) -> list[Difference]:
    """If an old build product must stay, new records beside it would make it look up to date."""
    stale = [d.path for d in found if d.obstacle == _NAMES_MIRROR and os.path.lexists(d.path)]
    if not stale:
        return found
    ignores = ignores_of(view)
    held = tuple(f"{top}/" for path in stale if (top := ignores.outermost(path, folder=False)))
    return [d._replace(obstacle=_NAMES_MIRROR) if d.path.startswith(held) else d for d in found]


def _translate_outward(
    cursor: Cursor, file: str, status: os.stat_result, relocation: Relocation
) -> None:
    if stat.S_ISLNK(status.st_mode):
        if (target := cursor.target(file)) != (outside := relocation.outward(target)):
            _clear(cursor, file)
            make_link(cursor, file, outside)
        if relocation.mark in outside:
            raise NamesMirror
        return
    with cursor.open(file) as opened:
        content = relocation.content_outward(opened)
    if content is not None:
        _clear(cursor, file)
        write_file(cursor, file, content, status.st_mode, status)


def _clear(cursor: Cursor, file: str) -> None:
    try:
        cursor.remove(file)
    except PermissionError:
        cursor.chmod(os.path.dirname(file), 0o755)
        cursor.remove(file)
