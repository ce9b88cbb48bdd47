"""What is known of a mirror, and the steps that scanning and filling it have in common."""

import errno
import os
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from remit.fs.clones import clone
from remit.fs.descriptors import closing
from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor
from remit.workspace.git.restamping import FreshCopies
from remit.workspace.stage.layers import locate
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.view import View

# The fields of a `Stamp`, as a plain tuple, which is quicker to make and can be stored.
Marks = tuple[int, int, int, int, int]
marks_of = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
# Two changes within one tick of the kernel's clock can get the same time.
_TICK_NS = 11_000_000
# What changed or closed while it was copied is left out until the next time.
PASSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EEXIST, errno.EINVAL)
# Two entries have no source: a folder that only leads to an area, and a link to the real path.
WAY: Marks = (stat.S_IFDIR | 0o755, 0, 0, 0, 0)
SIGNPOST: Marks = (stat.S_IFLNK, 0, 0, 0, 0)


class FolderIndex(NamedTuple):
    """What is known of one folder of a mirror, by name.

    `own` has each entry as it was last seen there. `copied` has the source of each entry that is
    still a true copy, as it was when copied.
    """

    own: dict[str, Marks]
    copied: dict[str, Marks]


class MirrorState:
    """Each path lies at `prefix` + that path."""

    def __init__(self, prefix: str, index: dict[str, FolderIndex]) -> None:
        self.prefix, self.index = prefix, index
        self.relocation = Relocation()
        # False if it holds what cannot be accounted for, and so must not be used again.
        self.is_sound = True
        self.is_interrupted = False
        # While a process runs: the content id of each file that `differences` has just handed over.
        self.handed: dict[str, str | None] | None = None
        # And the source that each of those had been copied from.
        self.earlier: dict[str, Marks] = {}
        # The files that such a process wrote, and that count as copies for as long as it runs.
        self.adopted: set[str] = set()
        # The new time of each folder in which `differences` has just found one.
        self.times: dict[str, int] = {}
        # The files that `show` could not bring in step, because such a process is writing to them.
        # Their changes must not land, since they would replace a version that it never saw.
        self.behind: set[str] = set()
        self.fresh = FreshCopies()

    def of(self, folder: str) -> FolderIndex:
        return self.index.get(folder) or self.index.setdefault(folder, FolderIndex({}, {}))


def ignores_of(view: View) -> Ignores:
    return Ignores(view.places.workspace, partial(locate, view.layers))


def marks_in(cursor: Cursor, folder: str, names: Iterable[str]) -> dict[str, Marks]:
    """Nearly all of a mirror's time is spent here."""
    try:
        inside, _ = cursor.at(f"{folder}/")
        return {name: marks_of(os.lstat(name, dir_fd=inside)) for name in names}
    except OSError:
        return marks_at(cursor, {name: f"{folder}/{name}" for name in names})


def marks_at(cursor: Cursor, places: Mapping[str, str]) -> dict[str, Marks]:
    found = {}
    for name, place in places.items():
        with suppress(PermissionError):
            if status := cursor.status(place):
                found[name] = marks_of(status)
    return found


def unsettled(mode: int, time_ns: int = 0) -> Marks:
    """Marks that no entry has, so that the next scan looks at it closely."""
    return mode, 0, time_ns, 0, 0


def make_link(cursor: Cursor, path: str, target: str) -> None:
    folder, name = cursor.at(path)
    os.symlink(target, name, dir_fd=folder)


def write_file(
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


def wait_out_tick(changed: int) -> None:
    if 0 <= (age := time.time_ns() - changed) < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)
