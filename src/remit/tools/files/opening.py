"""Opening a judged path without following any link, so that one swapped in later fails."""

import errno
import os
import stat
from collections.abc import Sequence

from remit.fs.descriptors import READ, closing, reach
from remit.workspace.stage.layers import Layer, locate


class Unusable(OSError):
    """The call cannot be done with this file. The message follows the file's name."""


def place_of(path: str, layers: Sequence[Layer]) -> str:
    """Where the entry that an agent sees at `path` really lies."""
    if (place := locate(layers, path)) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    return place


def mode_at(path: str, layers: Sequence[Layer]) -> int:
    """The mode of the entry itself, or 0 if there is none."""
    try:
        return os.lstat(place_of(path, layers)).st_mode
    except OSError:
        return 0


def open_file(path: str, layers: Sequence[Layer] = ()) -> int:
    folder, _, name = place_of(path, layers).rpartition("/")
    with closing(reach(folder)) as parent:
        # Merely opening a device or a FIFO has effects, so look first.
        regular(os.lstat(name or ".", dir_fd=parent))
        return open_in(parent, name)


def open_in(folder: int, name: str) -> int:
    """Open for reading what was a regular file a moment ago, and make sure that it still is."""
    descriptor = os.open(name, READ, dir_fd=folder)
    try:
        regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def regular(status: os.stat_result) -> os.stat_result:
    if stat.S_ISREG(status.st_mode):
        return status
    if stat.S_ISDIR(status.st_mode):
        raise Unusable("is a folder, not a file")
    if stat.S_ISLNK(status.st_mode):
        raise Unusable("is a link that loops or has just changed")
    raise Unusable("is not a regular file")


def read_whole(descriptor: int, most: int) -> bytes:
    """The content of an open file, which is then closed."""
    with open(descriptor, "rb") as file:
        content = file.read(min(os.fstat(descriptor).st_size, most) + 1)
        content += file.read(most + 1 - len(content)) if file.peek(1) else b""
    if len(content) > most:
        raise Unusable(f"is larger than the limit of {most >> 20} MiB")
    return content
