"""What one command finds on its stage, and what it can leave different."""

import os
import stat
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from remit.fs.nodes import Cursor, Stamp
from remit.policy.patterns import below
from remit.workspace.stage.layers import Layer, listing, of_copy
from remit.workspace.view.scopes import Scopes
from remit.workspace.view.survey import DEEPEST, Found

if TYPE_CHECKING:
    from remit.workspace.git.stand_in import StandIn

# Deeper than this, a command's folders are not looked into.
DEEPEST_CHANGE = DEEPEST + 20
CLOSED = "its owner could not read it, and Remit must read what it applies"
FIXED_MODE = "the mode of that folder cannot change here"


class View:
    """In each of `areas`: the real files less the hidden ones, under `kept` and `git`.

    `needed` are the areas that a backend without mounts must have too. It began at the time
    `since`. A real file that has changed later is someone else's work.
    """

    def __init__(
        self,
        scopes: Scopes,
        found: Found,
        areas: Sequence[str],
        kept: Layer,
        git: Sequence[Layer],
        since: int,
        stand_ins: "Mapping[str, StandIn]",
    ) -> None:
        self.scopes, self.found, self.areas, self.since = scopes, found, areas, since
        self.places, self.programs = scopes.reading.places, frozenset(scopes.programs)
        self.copy = of_copy(self.places)
        self.needed, self.kept, self.git = areas, kept, git
        self.stand_ins = stand_ins
        self.layers = (kept, *git, *self.copy)
        self._real: dict[str, dict[str, str]] = {}
        self._layered = {"": True}
        self._software = tuple(f"{top}/" for top in self.programs)

    def git_folders(self) -> dict[str, str]:
        """For each stand-in, the folder in which a command finds its HEAD and its index."""
        if len(self.stand_ins) < 2:
            return {path: path for path in self.stand_ins}
        from remit.workspace.git.worktrees import links

        linked = links(self.stand_ins)
        return {path: linked[path].own if path in linked else path for path in self.stand_ins}

    def entries(self, folder: str) -> dict[str, str]:
        """Each name in `folder`, and where its entry lies."""
        return listing((self.kept, *self.git), folder, self.real)

    def real(self, folder: str) -> dict[str, str]:
        """The entries that come from the workspace or its copy, as the survey saw them."""
        if folder not in self._real:
            known, names = self.found.listings.get(folder), self.real_names(folder)
            places = known.copied if known else listing(self.copy, folder) if names else {}
            self._real[folder] = {name: places.get(name, f"{folder}/{name}") for name in names}
        return self._real[folder]

    def real_names(self, folder: str) -> list[str]:
        step, hidden = folder, self.found.hidden
        while step:
            if step in hidden:
                return []
            step = step.rpartition("/")[0]
        if known := self.found.listings.get(folder):
            return [
                name for name in known.folders + known.files if f"{folder}/{name}" not in hidden
            ]
        # A folder of software hides nothing, so it is not surveyed.
        is_software = f"{folder}/".startswith(self._software)
        return list(listing(self.copy, folder)) if is_software else []

    def is_plain(self, folder: str) -> bool:
        """Whether each entry of `folder` lies at its own path, and none in a layer."""
        known = self.found.listings.get(folder)
        return not (self._is_layered(folder) or (known.copied if known else self.copy))

    def _is_layered(self, folder: str) -> bool:
        if folder not in self._layered:
            self._layered[folder] = self._is_layered(folder.rpartition("/")[0]) and any(
                layer.effect(folder) != "passes" for layer in (self.kept, *self.git)
            )
        return self._layered[folder]

    def holds(self, path: str) -> bool:
        return any(below(path, area) is not None for area in self.areas)


class Difference(NamedTuple):
    """What the command left at `path` lies at `source`, and what it found there at `seen`.

    Without a source, the path was deleted. `mode` is that of the source, or else of what was seen.
    `stamp` is that of `seen` when the command saw it. With an `obstacle`, the source must not land.
    The names of one file with hard links share a number as `link`.
    """

    path: str
    source: str | None
    seen: str | None
    mode: int
    stamp: Stamp | None = None
    obstacle: str = ""
    link: int = 0


def link_of(status: os.stat_result) -> int:
    return status.st_ino if stat.S_ISREG(status.st_mode) and status.st_nlink > 1 else 0


def opened_up(cursor: Cursor, path: str) -> tuple[os.stat_result | None, str]:
    """The status of a command's own file or folder, once its owner may read it again. If it had to
    be opened up for that, it also gets an obstacle."""
    status = cursor.status(path)
    if status is None or stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        return status, ""
    needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
    if status.st_mode & needed == needed:
        return status, ""
    cursor.open_up(path, status, needed)
    return cursor.status(path), CLOSED
