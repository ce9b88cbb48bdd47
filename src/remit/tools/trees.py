"""Walking a tree that an agent controls: no link is followed and no special file is opened."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from remit.fs.descriptors import LIST
from remit.tools.files.opening import open_in
from remit.tools.files.walk import DEEPEST


class TreeEntry(NamedTuple):
    """A file, link or folder at `path` below the root. It can be read until the walk moves on."""

    path: str
    status: os.stat_result
    parent: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.st_mode)

    def target(self) -> str:
        return os.readlink(self.name, dir_fd=self.parent)

    def open(self) -> BinaryIO:
        return open(open_in(self.parent, self.name), "rb")


def walk(
    root: str, enters: Callable[[TreeEntry], bool], *, strict: bool = False
) -> Iterator[TreeEntry]:
    """Each folder that `enters` accepts, before its content, and each file and link in those.

    A folder that cannot be listed, or lies too deep, is passed over; with `strict` it raises.
    """

    def below(name: str, parent: int | None, prefix: str) -> Iterator[TreeEntry]:
        try:
            if prefix.count("/") > DEEPEST:
                raise OSError(0, f"more than {DEEPEST} folders deep")
            folder = os.open(name, LIST, dir_fd=parent)
        except OSError as error:
            if strict:
                raise OSError(error.errno, error.strerror, prefix or root) from None
            return
        try:
            for entry in _entries(folder, prefix, strict):
                if not entry.is_folder:
                    yield entry
                elif enters(entry):
                    yield entry
                    yield from below(entry.name, folder, entry.path + "/")
        finally:
            os.close(folder)

    return below(root, None, "")


def _entries(folder: int, prefix: str, strict: bool) -> Iterator[TreeEntry]:
    for name in os.listdir(folder):
        try:
            status = os.lstat(name, dir_fd=folder)
        except OSError:
            if strict:
                raise
            continue
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            yield TreeEntry(prefix + name, status, folder)
