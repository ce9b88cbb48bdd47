"""New times for files, so that no build looks newer than an edit that it never saw.

An edit that waits on a stage or a private copy is older than what the user builds meanwhile from
the unedited file. Side by side, the two would tell Cargo or make that there is nothing to do.
So would the user's edit, and what a command builds from a mirror that lacks it.

No time is right for both: a command's file may be a source of the user's, or be generated from
one. So a file keeps its time unless a look at the workspace shows which of the two has happened.
"""

import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, Stamp
from remit.policy.paths import GIT
from remit.workspace.changes import Change
from remit.workspace.changes.sieve import database_of
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.layers import Layer, locate, time_of
from remit.workspace.stage.together import LOG
from remit.workspace.stage.view import Difference, View

# These are large, and hold no build of the project's sources that goes by times.
_UNSEARCHED = frozenset((GIT, "node_modules", "site-packages", "__pycache__"))
_DATABASES = (".db", ".sqlite", ".sqlite3")
# A file's time comes from a coarser clock than Remit's, and can lag by this much.
_LAG_NS = 20_000_000


def redate_changes(
    changes: dict[str, Change], workspace: str, ignores: Ignores, since: int
) -> bool:
    """Redate those of `changes` to the real files that were written `since`, if someone's build has
    overtaken them. The result says whether one has."""
    times = {
        path: time_of(source)
        for path, source, _, mode, mtime_ns, *_ in changes.values()
        if isinstance(source, str) and stat.S_ISREG(mode) and not mtime_ns
        if path.startswith(f"{workspace}/")
    }
    times = _overtaken(times, workspace, ignores, since)
    # Hard links have one time, even if git ignores one of the names.
    of_twins = {changes[path].twin: ns for path, ns in times.items() if changes[path].twin}
    for path, change in changes.items():
        if time_ns := times.get(path) or of_twins.get(change.twin):
            changes[path] = change._replace(mtime_ns=time_ns)
    return bool(times)


def redate_copy(copy: Copy) -> bool:
    """The same for a private copy. Call this under the store's lock.

    Its fact `redated` has two ctimes for each such file: the present one, and that of its content.
    """
    ignores, facts = Ignores(copy.workspace, partial(locate, [copy.layer])), copy.facts()
    times = dict(_sources_in(copy.layer, ignores, since := facts.get("since", 0)))
    times = _overtaken(times, copy.workspace, ignores, since)
    redated = {}
    with Cursor() as cursor:
        for path, time_ns in times.items():
            with suppress(OSError):
                was = os.lstat(place := copy.layer.file(path)).st_ctime_ns
                last, written = facts.get("redated", {}).get(path, (0, 0))
                cursor.set_time(place, time_ns)
                redated[path] = os.lstat(place).st_ctime_ns, written if was == last else was
    if redated:
        copy.note(redated=redated)
    return bool(times)


def despite_redating(changes: Sequence[Change], copy: Copy, since: int) -> Iterator[Change]:
    """A file that has only been redated `since` a command began is no conflict for that command."""
    redated = copy.facts().get("redated", {})
    with Cursor() as cursor:
        for change in changes:
            last, written = redated.get(change.path, (0, since))
            is_seen = change.expected and written < since
            status = cursor.status(copy.layer.file(change.path)) if is_seen else None
            if status and status.st_ctime_ns == last:
                yield change._replace(expected=Stamp.of(status))
            else:
                yield change


def backdate_on_mirror(
    differences: Sequence[Difference], view: View, prefix: str, gaps: Sequence[range]
) -> dict[str, int]:
    """If someone has saved a source that the mirror at `prefix` lacks, make what was written there
    afterwards look as if it had been written just before. Return such sources, with their times.

    `gaps` are the earlier times for which it lacked one. Cargo dates a build by its start, so a
    file can appear with such a time much later.
    """
    workspace, began, now = view.places.workspace, view.since - _LAG_NS, time.time_ns()
    written = {
        source: time_ns
        for path, source, _, mode, *_ in differences
        if source and stat.S_ISREG(mode)
        if began <= (time_ns := time_of(source)) <= now or any(time_ns in gap for gap in gaps)
        if path.startswith(f"{workspace}/")
        if _UNSEARCHED.isdisjoint(path.removeprefix(workspace).split("/"))
    }
    if not written:
        return {}
    ignores = Ignores(workspace, partial(locate, view.layers))
    own = {each.path for each in differences}
    missed = {
        path: time_ns
        for layer in (Layer(workspace, workspace, ""), *view.copy)
        for path, time_ns in _sources_in(layer, ignores, view.since)
        if path not in own and locate(view.copy, path) == layer.file(path)
        if time_of(prefix + path) < time_ns
    }
    first = min(missed.values(), default=now + 1)
    with Cursor() as cursor:
        for gap in (range(first, now + 1), *gaps):
            later = {source: time_ns for source, time_ns in written.items() if time_ns in gap}
            for source, time_ns in in_order(later, gap.start - len(later)).items():
                with suppress(OSError):
                    cursor.set_time(source, time_ns)
    return missed if max(written.values()) >= first else {}


def _overtaken(
    times: Mapping[str, int], workspace: str, ignores: Ignores, since: int
) -> dict[str, int]:
    """The present time for all of these sources, if a real file was built after one was written.

    What git ignores keeps its time, so that it is built again. So does a file whose time was set
    on purpose, as by `cp -p`.
    """
    now = time.time_ns()
    recent = {path: ns for path, ns in times.items() if since - _LAG_NS <= ns <= now}
    sources = {path: ns for path, ns in recent.items() if not ignores.outermost(path, folder=False)}
    for path, _ in _written(workspace, workspace, min(sources.values())) if sources else ():
        is_data = LOG.search(path) or database_of(path).endswith(_DATABASES)
        if not is_data and ignores.outermost(path, folder=False):
            return in_order(sources, time.time_ns())
    return {}


def in_order(times: Mapping[str, int], first_ns: int) -> dict[str, int]:
    """Times from `first_ns` on, which compare with each other as the old ones did."""
    new = {old: time_ns for time_ns, old in enumerate(sorted({*times.values()}), first_ns)}
    return {path: new[old] for path, old in times.items()}


def _sources_in(layer: Layer, ignores: Ignores, since: int) -> Iterator[tuple[str, int]]:
    """The files that git does not ignore and that were written `since`, with their times."""
    is_ignored = partial(ignores.outermost, folder=True)
    for path, time_ns in _written(layer.top, layer.files, since - _LAG_NS, is_ignored):
        if not ignores.outermost(path, folder=False):
            yield path, time_ns


def _written(
    folder: str, place: str, first_ns: int, skips: Callable[[str], object] = lambda _: False
) -> Iterator[tuple[str, int]]:
    """The files below `folder`, which lies at `place`, that were written at `first_ns` or later.

    A time in the future comes from a file server's clock, and tells nothing.
    """
    waiting = [(folder, place)]
    while waiting:
        folder, place = waiting.pop()
        if skips(folder):
            continue
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):
            entries = list(os.scandir(place))
        for entry in entries:
            try:
                if entry.is_file(follow_symlinks=False):
                    time_ns = entry.stat(follow_symlinks=False).st_mtime_ns
                    if first_ns <= time_ns <= time.time_ns():
                        yield f"{folder}/{entry.name}", time_ns
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _UNSEARCHED:
                    waiting.append((f"{folder}/{entry.name}", entry.path))
            except OSError:
                continue
