"""Giving folders the times that they had when a command ended, since `make` goes by those too.

A folder's time is no part of the history. It is set once the changes inside the folder have landed.
"""

import os
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from remit.fs.nodes import Cursor
from remit.workspace.changes import Change
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.layers import mode_of
from remit.workspace.view.scopes import ways_to


def undisturbed(times: Mapping[str, int], since: int, lost: Iterable[str]) -> dict[str, int]:
    """Leave out the folders that someone else has changed `since`, and those that would look up to
    date although a change below them is `lost`."""
    incomplete, now = ways_to(lost), time.time_ns()

    def is_disturbed(folder: str) -> bool:
        try:
            return since <= os.lstat(folder).st_ctime_ns <= now
        except OSError:
            return False

    return {p: ns for p, ns in times.items() if p not in incomplete and not is_disturbed(p)}


def ways_on(copy: Copy, folders: Iterable[str]) -> list[Change]:
    """The private changes that give a private copy its own entry for each of the real `folders`."""
    inside = (path for path in folders if path.startswith(f"{copy.workspace}/"))
    missing = {path: mode_of(path) for path in inside if copy.layer.effect(path) == "passes"}
    return copy.edits(Change(p, b"", None, m) for p, m in missing.items() if stat.S_ISDIR(m))


def set_times(times: Mapping[str, int]) -> None:
    """Only its owner can give a folder a time."""
    with Cursor() as cursor:
        for place, time_ns in times.items():
            with suppress(OSError):
                if (status := cursor.status(place)) and stat.S_ISDIR(status.st_mode):
                    cursor.set_time(place, time_ns)
