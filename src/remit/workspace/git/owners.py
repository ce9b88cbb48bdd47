"""Root lands changes in another user's repository, which that user must still be able to change."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import time_ns

from remit.core.repository import Repository

# A file's time comes from a coarser clock.
_SLACK_NS = 20_000_000


@contextmanager
def for_its_owner(repository: Repository) -> Iterator[None]:
    """What root makes in git's folders meanwhile goes to the owner of those.

    A new repository goes to the owner of its files' folder, since git distrusts any other.
    """
    since, is_root = time_ns() - _SLACK_NS, os.geteuid() == 0
    owned = repository.shared if os.path.isdir(repository.shared) else repository.top
    try:
        yield
    finally:
        is_there = os.path.isdir(repository.shared)
        if is_root and is_there and (owner := os.stat(owned)).st_uid != 0:
            for _, folders, files, inside in os.fwalk(repository.shared):
                for name in (".", *folders, *files):
                    with suppress(OSError):
                        _hand_over(name, inside, owner, since)


def _hand_over(name: str, inside: int, owner: os.stat_result, since: int) -> None:
    """It is held open, so that the owner cannot swap it for a link to some other file of root's."""
    descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=inside)
    try:
        status = os.fstat(descriptor)
        is_only_here = stat.S_ISDIR(status.st_mode) or status.st_nlink == 1
        is_new = status.st_uid == 0 and status.st_ctime_ns >= since
        if is_new and is_only_here and not stat.S_ISLNK(status.st_mode):
            os.chown(f"/proc/self/fd/{descriptor}", owner.st_uid, owner.st_gid)
    finally:
        os.close(descriptor)
