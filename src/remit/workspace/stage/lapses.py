"""What a command did on its stage that no change can carry, so that the model can be told."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import partial

from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor
from remit.policy.paths import GIT
from remit.workspace.stage.layers import locate
from remit.workspace.stage.together import listed
from remit.workspace.stage.view import Difference, View, opened_up
from remit.workspace.view.scopes import ways_to

_CLOSED = "{} can still be read by its owner, as Remit must read what it applies"
_LINKED = "hard links become separate copies: {}"
_TOUCHED = "the time of the folder {} did not change; touch a file in its place"


class Lapses:
    """Gathered during one look at a stage."""

    def __init__(self) -> None:
        self._closed: list[str] = []
        self._linked: list[str] = []
        self._touched: list[str] = []

    def status(self, cursor: Cursor, path: str, source: str) -> os.stat_result | None:
        """The status of what a command left for `path` at `source`, once its owner may read it."""
        left = cursor.status(source)
        if left:
            mode, left = left.st_mode, opened_up(cursor, source, left)
            if left and left.st_mode != mode:
                self._closed.append(path)
        if left and stat.S_ISREG(left.st_mode) and left.st_nlink > 1:
            self._linked.append(path)
        return left

    def folder(
        self, cursor: Cursor, path: str, source: str, status: os.stat_result, *earlier_ns: int
    ) -> None:
        """`touch` gives a folder two equal times, while a change to its entries moves only one.

        A folder that was removed and made again has equal times too, but its parent is as new.
        """
        if status.st_atime_ns != status.st_mtime_ns or status.st_mtime_ns in earlier_ns:
            return
        parent = cursor.status(os.path.dirname(source))
        if parent and parent.st_mtime_ns < status.st_mtime_ns:
            self._touched.append(path)

    def notes(self, view: View, differences: Sequence[Difference]) -> Iterator[str]:
        """Build tools link their products and stores all the time, and do not mind copies."""
        places = view.survey.places
        ignores = Ignores(places.workspace, partial(locate, view.layers))
        inside = (path for path in self._linked if path.startswith(f"{places.workspace}/"))
        linked = (path for path in inside if not ignores.outermost(path, folder=False))
        filled = ways_to(each.path for each in differences) if self._touched else {}
        touched = (path for path in self._touched if path not in filled)
        for note, paths in ((_CLOSED, self._closed), (_LINKED, linked), (_TOUCHED, touched)):
            if named := [path for path in paths if GIT not in path.split("/")]:
                yield note.format(listed(places, named))
