"""Keeping the files that a job or a server had changed in its mirror when Remit was killed.

While one runs, a note beside the mirror describes each entry as of the last batch. What differs
from a note that was left behind is copied to the state folder. Nobody has judged it, so it never
lands. The same is done at once by a process that has lost its run.
"""

import marshal
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from remit.fs.nodes import Cursor, Mover, Stamp, mover
from remit.policy.paths import GIT, Places
from remit.workspace.changes.sieve import database_of
from remit.workspace.stage.mirror import Mirror
from remit.workspace.stage.together import listed
from remit.workspace.stage.view import DEEPEST_CHANGE, opened_up

NOTE = ".busy"
_KEPT = (
    "Remit stopped before it had applied what a job or a server wrote to {}. Those versions "
    "are in {}, unchecked against the agent's rules. Take what you need, and delete that folder"
)


class Batch(NamedTuple):
    """A note's heading. `call_id` is the call under which the last batch was recorded."""

    workspace: str
    call_id: str


def folder_of(state: str, call_id: str) -> str:
    return f"{state}/unlanded/{call_id}"


def note(mirror: Mirror, batch: Batch) -> None:
    entries = {folder: index.own for folder, index in mirror.index.items()}
    with open(new := f"{mirror.prefix}{NOTE}-new", "wb") as file:
        file.write(marshal.dumps((*batch,)))
        file.write(marshal.dumps(entries))
    os.replace(new, mirror.prefix + NOTE)


def forget(prefix: str) -> None:
    for file in (prefix + NOTE, f"{prefix}{NOTE}-new"):
        with suppress(FileNotFoundError):
            os.unlink(file)


def last_batch(prefix: str) -> Batch | None:
    """None unless the mirror may hold changes that are still to be judged."""
    with suppress(OSError, EOFError, ValueError, TypeError), open(prefix + NOTE, "rb") as file:
        return Batch(*marshal.load(file))
    return None


def keep(prefix: str, places: Places) -> list[str]:
    """Copy what has changed in a mirror since its note, and say where to. The caller locks it."""
    if not (batch := last_batch(prefix)) or batch.workspace != places.workspace:
        return []
    try:
        return _copy_out(prefix, batch, places)
    except OSError as error:
        return [f"cannot copy a job's last files out of {prefix}: {error}"]


def _copy_out(prefix: str, batch: Batch, places: Places) -> list[str]:
    # If a power cut has damaged the note, every file is compared with the real one.
    entries = {}
    with suppress(EOFError, ValueError, TypeError), open(prefix + NOTE, "rb") as file:
        marshal.load(file)
        entries = marshal.loads(file.read())
    kept = folder_of(os.path.realpath(places.state), batch.call_id)
    # An earlier batch of this call may be kept there, and the mirror has since lost its changes.
    while os.path.lexists(kept):
        kept += "+"
    with mover() as moving:
        files = dict(_files(moving.source, prefix, "", entries))
        changed = [path for path, is_new in files.items() if is_new]
        changed = [path for path in changed if not _has_landed(moving, prefix, path)]
        # A database's log is of no use without the database.
        leads = set(map(database_of, changed))
        for path in (path for path in files if database_of(path) in leads):
            os.makedirs(os.path.dirname(kept + path), mode=0o700, exist_ok=True)
            moving.target.remove(kept + path)
            opened_up(moving.source, prefix + path)
            moving.copy(prefix + path, kept + path, bits=0o777)
    forget(prefix)
    if not changed:
        return []
    is_inside = all(path.startswith(f"{batch.workspace}/") for path in changed)
    return [_KEPT.format(listed(places, changed), kept + batch.workspace if is_inside else kept)]


def _files(
    cursor: Cursor, prefix: str, folder: str, entries: Mapping[str, Mapping[str, tuple[int, ...]]]
) -> Iterator[tuple[str, bool]]:
    """Each file and link below `folder`, and whether it differs from its entry.

    A job's changes to git never land, and git would obey a repository that it had planted.
    """
    if folder.count("/") >= DEEPEST_CHANGE or not opened_up(cursor, prefix + folder)[0]:
        return
    for name in cursor.names(prefix + folder):
        path = f"{folder}/{name}"
        if name.lower() == GIT or not (status := cursor.status(prefix + path)):
            continue
        if stat.S_ISDIR(status.st_mode):
            yield from _files(cursor, prefix, path, entries)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield path, Stamp.of(status) != entries.get(folder, {}).get(name)


def _has_landed(moving: Mover, prefix: str, path: str) -> bool:
    """The kill may have come after a batch and before its note."""
    with suppress(OSError):
        return moving.is_same(prefix + path, path)
    return False
