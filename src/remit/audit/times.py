"""The times of the files that an undo restores, by which build tools tell what is stale."""

import os
import stat
import time
from collections.abc import Sequence

from remit.core.repository import enclosing
from remit.fs.ignores import Ignores
from remit.policy.paths import GIT
from remit.workspace.changes import Change
from remit.workspace.changes.history import History
from remit.workspace.stage.file_times import in_order


def dated(changes: Sequence[Change], workspace: str, history: History, began: int) -> list[Change]:
    """Sources get the present time, as from `git restore`, and what git ignores its old one.

    An old time would hide the change from a server that reloads, and from a build of the run's
    version. Outside a repository an output cannot be told from a source, and a stale one must stay
    stale. So there all get their old times, unless others have written since the run `began` to.
    """
    if not changes or not (enclosing(workspace) or _has_newer(workspace, began, history)):
        return [*changes]
    ignores = Ignores(workspace, lambda path: path)
    sources = {
        change.path: change.mtime_ns or 0
        for change in changes
        if change.source != change.path and not ignores.outermost(change.path, folder=False)
    }
    times = in_order(sources, time.time_ns())
    return [change._replace(mtime_ns=times.get(change.path, change.mtime_ns)) for change in changes]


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
