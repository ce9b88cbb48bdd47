"""Copying a file so that the two share their blocks, where the file system can do that."""

import errno
import fcntl
import os
import sys
from typing import BinaryIO

_FICLONE = 0x40049409
_BLOCK = 1 << 20


def clone(source: BinaryIO, folder: int, name: str) -> None:
    """Make the new file `name` in `folder`, with the content of `source`. Set its mode after."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).fclonefileat(source.fileno(), folder, os.fsencode(name), 0) == 0:
            return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o600, dir_fd=folder), "wb") as new:
        try:
            fcntl.ioctl(new, _FICLONE, source.fileno())
        except OSError:
            _copy_with_holes(source.fileno(), new)


def _copy_with_holes(source: int, new: BinaryIO) -> None:
    """A disk image can be far larger than the room that it takes."""
    at = 0
    while True:
        try:
            at = new.seek(os.lseek(source, at, os.SEEK_DATA))
            hole = os.lseek(source, at, os.SEEK_HOLE)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        while block := os.pread(source, min(hole - at, _BLOCK), at):
            at += new.write(block)
    new.truncate(os.fstat(source).st_size)
