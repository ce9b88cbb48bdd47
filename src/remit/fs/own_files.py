"""Files that this very process is writing, as a server that embeds Remit does with its database.

Closing any descriptor of a file drops all of the process's locks on it. Another program would then
take the database for unused, and delete its journal. So Remit never opens such a file itself.
"""

import errno
import fcntl
import os
import sys
import time
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

from remit.fs.descriptors import READ

# One look serves the many files that are opened within this time.
_FRESH_NS = 10_000_000
_COPY = """
import os, shutil, sys
with open(os.open(sys.argv[1], int(sys.argv[2]), dir_fd=int(sys.argv[3])), "rb") as file:
    shutil.copyfileobj(file, sys.stdout.buffer)
"""


def is_written_here(status: os.stat_result) -> bool:
    """A yes always comes from a new look, since the file may just have been closed."""
    file = status.st_dev, status.st_ino
    return file in _lately(time.monotonic_ns() // _FRESH_NS) and file in _written()


def snapshot(folder: int, name: str, status: os.stat_result) -> BinaryIO:
    """A nameless copy with the same mode and times, which another process has read."""
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as copy:
        argv = [sys.executable, "-I", "-S", "-c", _COPY, name, str(READ), str(folder)]
        if subprocess.run(
            argv, stdout=copy, stderr=subprocess.DEVNULL, pass_fds=[folder]
        ).returncode:
            raise PermissionError(errno.EACCES, "cannot be read", name)
        os.fchmod(copy.fileno(), status.st_mode & 0o777)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
        os.lseek(copy.fileno(), 0, os.SEEK_SET)
        return open(os.dup(copy.fileno()), "rb", buffering=0)


@lru_cache(maxsize=1)
def _lately(moment: int) -> set[tuple[int, int]]:
    return _written()


def _written() -> set[tuple[int, int]]:
    """Nobody locks the three standard streams."""
    found = set()
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if descriptor > 2 and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                    status = os.fstat(descriptor)
                    found.add((status.st_dev, status.st_ino))
    return found
