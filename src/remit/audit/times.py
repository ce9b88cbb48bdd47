"""The times of the files that an undo restores, by which build tools tell what is stale."""

import os
import stat
import time
from collections.abc import Sequence

from remit.fs.ignores import Ignores
from remit.policy.paths import GIT
from remit.workspace.changes import Change
from remit.workspace.changes.history import History


def dated(changes: Sequence[Change], workspace: str, history: History, began: int) -> list[Change]:
    """Each file gets its old time back, unless others have written since the run `began` to.

    They may have built from the run's version of a source, and an old time would hide that their
    build is stale. So then only what git ignores gets its old time, and all else the present one.
    """
    if not changes or not _has_newer(workspace, began, history):
        return [*changes]
    ignores, now = Ignores(workspace, lambda path: path), time.time_ns()
    return [
        change
        if change.source == change.path or ignores.outermost(change.path, folder=False)
        else change._replace(mtime_ns=now)
        for change in changes
    ]


def _has_newer(workspace: str, time_ns: int, history: History) -> bool:
    """Whether a file that the run did not leave as it is was written after that time."""
    for folder, folders, names in os.walk(workspace):
        folders[:] = (name for name in folders if name != GIT)
        for path in (f"{folder}/{name}" for name in names):
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and status.st_mtime_ns > time_ns:
                after = spans[-1].after if (spans := history.spans.get(path)) else None
                if not after or after.version.mtime_ns != status.st_mtime_ns:
                    return True
    return False
