"""New times for the sources that someone else's build has overtaken.

An edit that waits on a stage or a private copy is older than what the user builds meanwhile from
the unedited file. Side by side, the two would tell Cargo or make that there is nothing to do.
"""

import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor
from remit.policy.paths import GIT
from remit.workspace.changes import Change
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.layers import entries_in, mode_of, time_of
from remit.workspace.stage.together import LOG

# These are large, and hold no build of the project's sources that goes by times.
_UNSEARCHED = (GIT, "node_modules", "site-packages")
# A file's time comes from a coarser clock than Remit's, and can lag by this much.
_LAG_NS = 20_000_000


def redate_changes(
    changes: dict[str, Change], workspace: str, ignores: Ignores, since: int, least_age_ns: int = 0
) -> None:
    """Redate those of `changes` to the real files that were written `since` and are overtaken.

    Nothing is searched unless one of them is `least_age_ns` old.
    """
    times = {
        path: time_of(source)
        for path, source, _, mode, mtime_ns, _, twin in changes.values()
        if isinstance(source, str) and stat.S_ISREG(mode) and not (mtime_ns or twin)
        if path.startswith(f"{workspace}/")
    }
    for path, time_ns in _new_times(times, workspace, ignores, since, least_age_ns).items():
        changes[path] = changes[path]._replace(mtime_ns=time_ns)


def redate_copy(copy: Copy, ignores: Ignores) -> None:
    """Call this under the store's lock, before a command sees the copy."""

    def files_in(folder: str) -> Iterator[tuple[str, int]]:
        for name, place in entries_in(copy.layer.file(folder)).items():
            path, mode = f"{folder}/{name}", mode_of(place)
            if stat.S_ISREG(mode):
                yield path, time_of(place)
            elif stat.S_ISDIR(mode) and not ignores.outermost(path, folder=True):
                yield from files_in(path)

    times, since = dict(files_in(copy.workspace)), copy.facts().get("since", 0)
    with Cursor() as cursor:
        for path, time_ns in _new_times(times, copy.workspace, ignores, since).items():
            with suppress(OSError):
                cursor.set_time(copy.layer.file(path), time_ns)


def _new_times(
    times: Mapping[str, int], workspace: str, ignores: Ignores, since: int, least_age_ns: int = 0
) -> dict[str, int]:
    """The present time for all sources, in their old order, if any is overtaken.

    What git ignores keeps its time, so that it is built again. So does a file whose time was set
    on purpose, as by `cp -p`.
    """
    now = time.time_ns()
    written = sorted((ns, path) for path, ns in times.items() if since - _LAG_NS <= ns <= now)
    if not written or now - written[0][0] < least_age_ns:
        return {}
    sources = [(ns, path) for ns, path in written if not ignores.outermost(path, folder=False)]
    if not sources or now - sources[0][0] < least_age_ns:
        return {}
    if not _is_built_since(workspace, sources[0][0], ignores):
        return {}
    now = time.time_ns()
    return {path: now + rank for rank, (_, path) in enumerate(sources)}


def _is_built_since(workspace: str, time_ns: int, ignores: Ignores) -> bool:
    """Whether a real file that git ignores, other than a log, was written after that time."""
    for folder, folders, names in os.walk(workspace):
        folders[:] = (name for name in folders if name not in _UNSEARCHED)
        for path in (f"{folder}/{name}" for name in names):
            is_newer = time_ns < time_of(path) <= time.time_ns()
            if is_newer and not LOG.search(path) and ignores.outermost(path, folder=False):
                return True
    return False
