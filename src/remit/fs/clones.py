"""Copying a file so that the two share their blocks, where the file system can do that."""

import fcntl
import os
import shutil
import sys
from typing import BinaryIO

_FICLONE = 0x40049409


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
            source.seek(0)
            shutil.copyfileobj(source, new)
