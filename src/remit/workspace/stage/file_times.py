"""New times for files, so that no build looks newer than an edit that it never saw.

An edit that waits on a stage or a private copy is older than what the user builds meanwhile from
the unedited file. Side by side, the two would tell Cargo or make that there is nothing to do.
So would the user's edit, and what a command builds from a mirror that lacks it.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor
from remit.policy.paths import GIT
from remit.workspace.changes import Change
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.layers import entries_in, locate, mode_of, time_of
from remit.workspace.stage.together import LOG
from remit.workspace.stage.view import Difference, View

# These are large, and hold no build of the project's sources that goes by times.
_UNSEARCHED = (GIT, "node_modules", "site-packages")
# A file's time comes from a coarser clock than Remit's, and can lag by this much.
_LAG_NS = 20_000_000
# Looking for someone else's work costs a walk of the workspace, which a quick command is spared.
QUICK_NS = 1_000_000_000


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


def backdate_outputs(differences: Iterable[Difference], view: View) -> None:
    """If the user has saved a source since a mirror was filled, give what was built there the time
    of the filling."""
    workspace, began, now = view.places.workspace, view.since - _LAG_NS, time.time_ns()
    if now - view.since < QUICK_NS:
        return
    ignores = Ignores(workspace, partial(locate, view.layers))
    outputs = sorted(
        (time_ns, source)
        for path, source, _, mode, *_ in differences
        if source and stat.S_ISREG(mode) and began <= (time_ns := time_of(source)) <= now
        if _is_output(path, ignores) and set(path.split("/")).isdisjoint(_UNSEARCHED)
    )
    if outputs and _is_saved_between(workspace, view.since, outputs[-1][0], ignores):
        with Cursor() as cursor:
            for rank, (_, source) in enumerate(outputs, -len(outputs)):
                with suppress(OSError):
                    cursor.set_time(source, began + rank)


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
            if is_newer and _is_output(path, ignores):
                return True
    return False


def _is_saved_between(workspace: str, first_ns: int, last_ns: int, ignores: Ignores) -> bool:
    """Whether a real file that git does not ignore was written between those times."""
    for folder, folders, names in os.walk(workspace):
        inside = (name for name in folders if name not in _UNSEARCHED)
        folders[:] = (n for n in inside if not ignores.outermost(f"{folder}/{n}", folder=True))
        for path in (f"{folder}/{name}" for name in names):
            if first_ns <= time_of(path) <= last_ns and not ignores.outermost(path, folder=False):
                return True
    return False


def _is_output(path: str, ignores: Ignores) -> bool:
    return not LOG.search(path) and bool(ignores.outermost(path, folder=False))
