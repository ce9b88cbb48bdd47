"""Telling the model what stayed on the stage, and what landed otherwise than in a shell."""

import os
from collections.abc import Iterator

from remit.fs.nodes import Cursor
from remit.policy.paths import GIT, Places
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.sorting import Sorting
from remit.workspace.stage.together import by_reason, listed


class Remarks:
    """One delegation's. What a build does each time is said only once."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._kept: set[str] = set()
        self._copies: set[str] = set()
        self._mixed: set[str] = set()

    def on(self, sorting: Sorting) -> Iterator[str]:
        """Call this once the changes have landed."""
        places = self._places
        yield from by_reason(places, sorting.remarks)
        if kept := sorting.ignored - self._kept:
            self._kept |= kept
            why = "; your grant does not let you write there" if sorting.has_diverted else ""
            why += "".join(f"; {each}" for each in by_reason(places, sorting.obstructed))
            yield f"kept for later commands, not in the workspace: {listed(places, kept)}{why}"
        if copies := set(_separated(sorting)) - self._copies:
            self._copies |= copies
            yield f"hard links become separate copies: {listed(places, copies)}"
        made = (each.path for each in sorting.kept if each.source and not each.seen)
        if passing := [path for path in made if os.path.basename(path) == GIT]:
            yield f"{listed(places, passing)} never lands, and ends with your task"

    def on_copy(self, copy: Copy) -> Iterator[str]:
        """What the user has done to its ignored files. Call this before a command."""
        if left := copy.take_left_behind():
            yield (
                f"the user has applied your private copy without {listed(self._places, left)}. "
                "Commands now get the user's versions, so install or build again if you need yours"
            )
        mixed = copy.mixed_packages()
        new, self._mixed = mixed - self._mixed, mixed
        if new:
            yield (
                f"the user has installed or removed {listed(self._places, new)} since you did, so "
                "your private copy may show files of both versions. Remove it and install it again"
            )


def _separated(sorting: Sorting) -> Iterator[str]:
    """The hard links that have not landed as such, or their ignored folders."""
    with Cursor() as cursor:
        for paths in sorting.linked:
            inodes = {status and status.st_ino for status in map(cursor.status, paths)}
            if len(inodes) > 1 or None in inodes:
                yield from (sorting.ignores.outermost(p, folder=False) or p for p in paths)
