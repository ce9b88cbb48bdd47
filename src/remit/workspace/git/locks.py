"""The locks that landing takes in a repository, and how to tell them from others' after a kill."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from remit.fs.descriptors import closing
from remit.workspace.git.change import GitChange
from remit.workspace.git.run import GitError
from remit.workspace.git.source import Source
from remit.workspace.git.state import HEAD, STASH

# In the repository's own folder, while the index is locked.
NEW_INDEX = "index.remit"
_PATIENCE_SECONDS = 2.0


def mark_of(change: GitChange) -> str:
    """This file is made before the first step of landing, and filled after the last."""
    return f"{change.folder}/begun"


def has_finished(change: GitChange) -> bool:
    return bool(os.path.getsize(mark_of(change)))


def _token(change: GitChange) -> str:
    return f"remit-{change.id}"


def holds_index(change: GitChange) -> bool:
    with suppress(OSError):
        return os.readlink(f"{change.repository.own}/index.lock") == _token(change)
    return False


@contextmanager
def index_locked(source: Source, change: GitChange) -> Iterator[None]:
    """The lock is a link, which is made in one step and says whose it is, also after a kill."""
    own, deadline = change.repository.own, time.monotonic() + _PATIENCE_SECONDS
    while not holds_index(change):
        try:
            os.symlink(_token(change), f"{own}/index.lock")
        except FileExistsError:
            if time.monotonic() > deadline:
                raise GitError(f"another git process holds {own}/index.lock") from None
            time.sleep(0.002)
    try:
        source.variables["GIT_INDEX_FILE"] = f"{own}/{NEW_INDEX}"
        _remove(f"{own}/{NEW_INDEX}", f"{own}/{NEW_INDEX}.lock")
        source.copy_index()
        yield
    finally:
        _remove(f"{own}/{NEW_INDEX}", f"{own}/{NEW_INDEX}.lock", f"{own}/index.lock")


@contextmanager
def under_way(source: Source, change: GitChange) -> Iterator[None]:
    """Git inherits the lock on this mark, so recovery waits for a git that outlived Remit."""
    with closing(os.open(mark_of(change), os.O_RDWR | os.O_CREAT, 0o600)) as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        source.inherited = (mark,)
        try:
            yield
        finally:
            source.inherited = ()
            fcntl.flock(mark, fcntl.LOCK_UN)


def remove_stale_locks(change: GitChange) -> None:
    """Those that a killed git left. One that is older, or soon goes, is somebody else's."""
    since = os.stat(mark_of(change)).st_mtime_ns
    names = [*change.after.refs, HEAD, f"logs/{STASH}", "packed-refs", "config"]
    names = [f"{name}.lock" for name in (*names, "reftable/tables.list")] + ["packed-refs.new"]
    locks = {f"{folder}/{name}" for folder in change.repository[1:] for name in names}
    stale = {lock: made for lock in locks if (made := _made(lock)) >= since}
    deadline = time.monotonic() + _PATIENCE_SECONDS / 2
    while stale and time.monotonic() < deadline:
        time.sleep(0.01)
        stale = {lock: made for lock, made in stale.items() if _made(lock) == made}
    _remove(*stale)


def _made(file: str) -> int:
    with suppress(OSError):
        return os.lstat(file).st_ctime_ns
    return 0


def _remove(*files: str) -> None:
    for file in files:
        with suppress(FileNotFoundError):
            os.unlink(file)
