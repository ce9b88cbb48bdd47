"""When some of a command's changes cannot land, which of the others must not land either."""

import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, Stamp
from remit.policy.paths import Places
from remit.policy.patterns import below
from remit.workspace.changes import Change, ChangeError
from remit.workspace.changes.sieve import HOLDS_MORE, Sieve, database_of
from remit.workspace.changes.values import CHANGED
from remit.workspace.stage.copies import tracked_in
from remit.workspace.stage.layers import locate, of_copy
from remit.workspace.stage.sorting import Sorting
from remit.workspace.stage.view import Difference

_HELD_BACK = "is not deleted, as something else that the command wrote cannot be applied"
_MOST_NAMED = 8
_BLOCK = 1 << 20
LOG = re.compile(r"[./](log|out|jsonl)$|/logs?/[^/]+$")


def sifted(
    places: Places,
    changes: Sequence[Change],
    since: int,
    ignores: Ignores,
    of_jobs: Collection[str] = (),
    behind: Collection[str] = (),
) -> Sieve:
    """A conflict stops all, unless git ignores the file, as it does a log or a database.

    An untracked file that the delegation's own jobs write counts as ignored. Any change to a file
    that is `behind`, or to another file of the same database, is a conflict.
    """
    outdated = set(map(database_of, behind))
    met = {each.path: CHANGED for each in changes if database_of(each.path) in outdated}
    sieve = Sieve((each for each in changes if each.path not in met), of_copy(places), since, met)
    tracked = tracked_in(places.workspace) if sieve.conflicts else set()
    spared = set(map(database_of, of_jobs))
    grave = {
        path: f"it {why}"
        for path, why in sieve.conflicts.items()
        if (lead := database_of(path)) in tracked
        or not (lead in spared or ignores.outermost(lead, folder=os.path.isdir(path)))
    }
    if grave:
        raise ChangeError("; ".join(by_reason(places, grave)))
    return sieve


def spare_moved(
    places: Places, sieve: Sieve, sorting: Sorting, differences: Sequence[Difference]
) -> None:
    """Half of a move would lose a file, or split a folder."""
    written = {each.path: each.source for each in differences if each.source}
    gone = {p: c.expected for p, c in sieve.changes.items() if c.source is None}
    stuck = [path for path, why in sieve.left_out.items() if why == HOLDS_MORE]
    if not (gone or stuck):
        return
    with Cursor() as cursor:
        found = ((path, cursor.status(source)) for path, source in written.items())
        made = {path: Stamp.of(status) for path, status in found if status}
    new = {
        each.path: made[each.path] for each in differences if not each.seen and each.path in made
    }
    for folder in stuck:
        if _was_moved(folder, gone, new, bool(sorting.ignores.outermost(folder, folder=True))):
            why = "it cannot move, as it holds a repository, a hidden file or another user's"
            inside = (each for each in stuck if each == folder or below(each, folder))
            if added := [path for each in inside for path in sieve.newcomers_in(each)]:
                why = f"it cannot move, as someone else has saved {listed(places, added)} meanwhile"
            raise ChangeError(f"{listed(places, [folder])}: {why}")
    # Moving a file keeps its size and its time.
    files = {path: stamp for path, stamp in made.items() if not stat.S_ISDIR(stamp.mode)}
    kept = {files[each.path][1:3] for each in sorting.kept if each.path in files}
    times = {path: files[path].mtime_ns for path in sieve.conflicts if path in files}
    deleted = (was for was in gone.values() if isinstance(was, Stamp))
    is_lost = any(was[1:3] in kept for was in deleted) or _may_be_lost(places, sieve, times)
    if is_lost or sorting.has_diverted or written.keys() & {*sorting.dropped, *sieve.left_out}:
        hold_back_deletions(sieve)


def spare_moved_while_held(places: Places, sieve: Sieve, changes: Sequence[Change]) -> None:
    """What `spare_moved` does, for `changes` that have waited."""
    stuck = (change for change in changes if change.path in sieve.conflicts)
    times = {c.path: os.lstat(c.source).st_mtime_ns for c in stuck if isinstance(c.source, str)}
    if sieve.left_out or _may_be_lost(places, sieve, times):
        hold_back_deletions(sieve)


def reopened_logs(places: Places, changes: Sequence[Change]) -> set[str]:
    """The untracked files that have only grown, or are new and named like a log.

    A job that opens its log for each line would go on from the version without those that wait.
    """
    found = set()
    with Cursor() as cursor:
        for path, source, expected, mode, *_ in changes:
            if not (isinstance(source, str) and stat.S_ISREG(mode)):
                continue
            if not expected:
                found.update([path] if LOG.search(path) else [])
                continue
            with suppress(OSError), cursor.open(locate(of_copy(places), path) or path) as old:
                size = os.fstat(old.fileno()).st_size
                with cursor.open(source) as new:
                    blocks = iter(partial(old.read, _BLOCK), b"")
                    has_grown = os.fstat(new.fileno()).st_size > size
                    if has_grown and all(new.read(len(block)) == block for block in blocks):
                        found.add(path)
    return found - tracked_in(places.workspace) if found else found


def hold_back_deletions(sieve: Sieve) -> None:
    sieve.leave_out({p: _HELD_BACK for p, c in sieve.changes.items() if c.source is None})


def against_git(places: Places, sieve: Sieve, dropped: Mapping[str, str]) -> list[str]:
    """The changes that do not land, and without which the command's changes to git must not.

    Git minds neither a file that it ignores, nor a folder that stays for its hidden files.
    """
    lost = {path: f"it {why}" for path, why in sieve.left_out.items() if why != HOLDS_MORE}
    return by_reason(places, {**dropped, **lost})


def by_reason(places: Places, reasons: Mapping[str, str]) -> list[str]:
    paths = defaultdict(list)
    for path, reason in reasons.items():
        paths[reason].append(path)
    return [f"{listed(places, each)}: {reason}" for reason, each in paths.items()]


def listed(places: Places, paths: Iterable[str]) -> str:
    names = sorted(map(places.shown, paths))
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    shown = (name if name.isprintable() else json.dumps(name) for name in names[:_MOST_NAMED])
    return ", ".join(shown) + more


def _may_be_lost(places: Places, sieve: Sieve, times: Mapping[str, int]) -> bool:
    """Whether a deleted file may have gone into one of the conflicts, which have these `times`.

    Nothing shows what a database has imported, so any may have. But most commands write to a log
    in passing. That does not stop the deletion of a tracked file, unless the log has that file's
    time, as it does after a move.
    """
    gone = {
        path: was.mtime_ns
        for path, source, was, *_ in sieve.changes.values()
        if source is None and isinstance(was, Stamp) and not stat.S_ISDIR(was.mode)
    }
    if not (gone and times):
        return False
    if not all(map(LOG.search, times)) or set(times.values()).intersection(gone.values()):
        return True
    return not tracked_in(places.workspace).issuperset(gone)


def _was_moved(
    folder: str, gone: Mapping[str, object], made: Mapping[str, Stamp], is_ignored: bool
) -> bool:
    """Whether what the command deleted from `folder` turns up elsewhere.

    Installers delete and write ignored files of the same names all the time. So one of those must
    have kept its size and its time, while any other may have been edited after the move.
    """

    def marks(path: str, stamp: Stamp) -> tuple[str | int, ...]:
        return os.path.basename(path), *((stamp.size, stamp.mtime_ns) if is_ignored else ())

    inside = {p: was for p, was in gone.items() if below(p, folder) and isinstance(was, Stamp)}
    outside = {path: new for path, new in made.items() if below(path, folder) is None}
    if not inside:
        return not is_ignored and any(stat.S_ISDIR(new.mode) for new in outside.values())
    deleted = {marks(path, was) for path, was in inside.items()}
    return any(marks(path, new) in deleted for path, new in outside.items())
