"""Taking back what a command did to $TMPDIR, so that it can run again."""

import os
import stat
from contextlib import suppress

from remit.fs.descriptors import closing
from remit.fs.nodes import Cursor

# Every command on an overlay pays for these, and few need them.
_MOST_ENTRIES = 100
_MOST_BYTES = 1 << 20


class TempState:
    """`top` as it was at the time `since`: its outermost folders, links and small files."""

    def __init__(self, top: str, since: int) -> None:
        self._top, self._since = top, since
        self._entries: dict[str, tuple[os.stat_result, bytes]] = {}
        folders, room = [top], _MOST_BYTES
        with Cursor() as cursor:
            for folder in folders:
                names: list[str] = []
                with suppress(OSError):
                    names = cursor.names(folder)
                # It is the home folder too, where tools keep their caches.
                for path in (f"{folder}/{name}" for name in names if not name.startswith(".")):
                    if len(self._entries) >= _MOST_ENTRIES:
                        return
                    with suppress(OSError):
                        room -= self._note(cursor, path, room)
                    if self._was_folder(path):
                        folders.append(path)

    def _note(self, cursor: Cursor, path: str, room: int) -> int:
        status, content = cursor.status(path), b""
        if status is None:
            return 0
        if stat.S_ISLNK(status.st_mode):
            content = os.fsencode(cursor.target(path))
        elif not stat.S_ISDIR(status.st_mode):
            if status.st_size > room:
                return 0
            with cursor.open(path) as file:
                content = file.read(status.st_size)
        self._entries[path] = status, content
        return len(content)

    def _was_folder(self, path: str) -> bool:
        return path in self._entries and stat.S_ISDIR(self._entries[path][0].st_mode)

    def restore(self) -> None:
        """Remove all that may have been written since, and put back what is known from before."""
        with Cursor() as cursor:
            self._clear(cursor)
            for path, (status, content) in self._entries.items():
                if not cursor.status(path):
                    _make(cursor, path, status, content)
                if stat.S_ISDIR(status.st_mode):
                    cursor.chmod(path, status.st_mode | 0o700)

    def _clear(self, cursor: Cursor) -> None:
        folders = [self._top]
        for folder in folders:
            _reset(cursor, folder)
            for path in [f"{folder}/{name}" for name in cursor.names(folder)]:
                if (status := cursor.status(path)) is None:
                    continue
                is_old = status.st_ctime_ns < self._since
                if stat.S_ISDIR(status.st_mode) and (is_old or self._was_folder(path)):
                    folders.append(path)
                elif not is_old:
                    cursor.remove(path)


def _reset(cursor: Cursor, folder: str) -> None:
    """A command can close a folder to its owner, and store text in its attributes."""
    above, name = cursor.at(folder)
    with suppress(NotImplementedError):
        os.chmod(name, 0o700, dir_fd=above, follow_symlinks=False)
    with suppress(OSError), closing(cursor.descriptor(folder)) as descriptor:
        for attribute in os.listxattr(descriptor):
            if attribute.startswith("user."):
                os.removexattr(descriptor, attribute)


def _make(cursor: Cursor, path: str, status: os.stat_result, content: bytes) -> None:
    folder, name = cursor.at(path)
    if stat.S_ISDIR(status.st_mode):
        cursor.mkdir(path)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(content, name, dir_fd=folder)
    else:
        cursor.write(path, content)
        cursor.chmod(path, status.st_mode & 0o777)
        times = status.st_atime_ns, status.st_mtime_ns
        os.utime(name, ns=times, dir_fd=folder, follow_symlinks=False)
