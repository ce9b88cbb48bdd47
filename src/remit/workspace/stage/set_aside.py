"""Noticing unstaged edits that pre-commit has set aside and not put back.

It saves them as a patch in its cache, and reads that only to restore them. It never removes a
patch, so the time of the last read is what tells.
"""

import os
import tempfile
from contextlib import suppress

from remit.fs.nodes import Cursor

_CACHE = ".cache/pre-commit"


def unread_patches(home: str) -> set[tuple[str, int]]:
    """Each one's path from `home`, which commands can change, and its time, since names recur."""
    found = set()
    with Cursor() as cursor, suppress(OSError):
        for name in cursor.names(f"{home}/{_CACHE}"):
            status = cursor.status(f"{home}/{_CACHE}/{name}") if name.startswith("patch") else None
            if status and status.st_atime_ns <= status.st_mtime_ns:
                found.add((f"{_CACHE}/{name}", status.st_mtime_ns))
    return found if found and _records_reads(os.path.dirname(os.path.dirname(home))) else set()


def _records_reads(folder: str) -> bool:
    """A disk that is mounted with `noatime` does not, and an old one counts whole seconds."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        os.write(file.fileno(), b"?")
        os.utime(file.fileno(), (0, 0))
        os.pread(file.fileno(), 1, 0)
        return os.fstat(file.fileno()).st_atime_ns % 10**9 != 0
    return False
