"""What one command finds on its stage, and what it can leave different."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.fs.nodes import Cursor
from remit.policy.patterns import below
from remit.workspace.stage.layers import Layer, listing
from remit.workspace.view.survey import DEEPEST, Found, Survey

# Deeper than this, a command's folders are not looked into.
DEEPEST_CHANGE = DEEPEST + 20


class View:
    """In each of `areas`: the real files less the hidden ones, under `kept` and `git`.

    It began at the time `since`. A real file that has changed later is someone else's work.
    """

    def __init__(
        self,
        survey: Survey,
        found: Found,
        areas: Sequence[str],
        kept: Layer,
        git: Sequence[Layer],
        since: int,
    ) -> None:
        self.survey, self.found, self.areas, self.since = survey, found, areas, since
        self.kept, self.git = kept, git
        self.layers = (kept, *git, *survey.copy)
        self._real: dict[str, dict[str, str]] = {}

    def entries(self, folder: str) -> dict[str, str]:
        """Each name in `folder`, and where its entry lies."""
        return listing((self.kept, *self.git), folder, self.real)

    def real(self, folder: str) -> dict[str, str]:
        """The entries that come from the workspace or its copy, as the survey saw them."""
        if folder not in self._real:
            self._real[folder] = self._surveyed(folder)
        return self._real[folder]

    def _surveyed(self, folder: str) -> dict[str, str]:
        step, hidden = folder, self.found.hidden
        while step:
            if step in hidden:
                return {}
            step = step.rpartition("/")[0]
        if known := self.found.listings.get(folder):
            paths = ((name, f"{folder}/{name}") for name in (*known.folders, *known.files))
            return {name: known.copied.get(name, at) for name, at in paths if at not in hidden}
        # A folder of software hides nothing, so it is not surveyed.
        software = any(below(folder, top) is not None for top in self.survey.programs)
        return listing(self.survey.copy, folder) if software else {}

    def holds(self, path: str) -> bool:
        return any(below(path, area) is not None for area in self.areas)


class Difference(NamedTuple):
    """What the command left at `path` lies at `source`, and what it found there at `seen`.

    Without a source, the path was deleted. `mode` is that of the source, or else of what was seen.
    """

    path: str
    source: str | None
    seen: str | None
    mode: int


def opened_up(cursor: Cursor, path: str) -> os.stat_result | None:
    """The status of a command's own file or folder, once its owner may read it again."""
    status = cursor.status(path)
    if status is None or stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        return status
    needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
    if status.st_mode & needed == needed:
        return status
    folder, name = cursor.at(path)
    with suppress(NotImplementedError):
        os.chmod(name, status.st_mode | needed, dir_fd=folder, follow_symlinks=False)
    return cursor.status(path)
