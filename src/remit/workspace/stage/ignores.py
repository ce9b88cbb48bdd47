"""Which changed paths git ignores. It decides only where a change stays, never what may be done."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from remit.core.repository import enclosing
from remit.policy.patterns import below
from remit.workspace.changes.nodes import Cursor
from remit.workspace.stage.layers import mode_of

_LARGEST = 1 << 20
_Test = Callable[[str], bool | None]


class Ignores:
    """`find` says where the file at a path lies, if there is one."""

    def __init__(self, workspace: str, find: Callable[[str], str | None]) -> None:
        self._workspace, self._find = workspace, find
        self._repository = enclosing(workspace)
        self._top = self._repository.top if self._repository else workspace
        self._lines, self._test = cache(self._lines_in), cache(self._test_in)
        self._outermost = cache(self._outermost_of)

    def outermost(self, path: str, *, folder: bool) -> str | None:
        """The ignored folder that holds `path`, or `path` if only that is ignored, or None."""
        return self._outermost(path, folder)

    def is_cache(self, folder: str) -> bool:
        """Tools mark their caches with a .gitignore that ignores all of the folder."""
        lines = self._lines(folder)
        ignores_itself = "*" in lines and not any(line.startswith("!") for line in lines)
        return ignores_itself or os.path.basename(folder) == "__pycache__"

    def _outermost_of(self, path: str, folder: bool) -> str | None:
        if not below(path, self._workspace):
            return None
        step = os.path.dirname(path)
        if above := self._outermost(step, True):
            return above
        if folder and self.is_cache(path):
            return path
        while below(step, self._top) is not None:
            verdict = self._test(step)(path[len(step.rstrip("/")) + 1 :] + "/" * folder)
            if verdict is not None or step == "/":
                return path if verdict else None
            step = os.path.dirname(step)
        return None

    def _test_in(self, folder: str) -> _Test:
        lines = self._lines(folder)
        if self._repository and folder == self._top:
            lines = [*_read(f"{self._repository.shared}/info/exclude"), *lines]
        if not lines:
            return lambda path: None
        from pathspec import GitIgnoreSpec

        # Git passes over a line that it cannot read.
        spec = GitIgnoreSpec.from_lines([])
        for line in lines:
            with suppress(ValueError):
                spec += GitIgnoreSpec.from_lines([line])
        return lambda path: spec.check_file(path).include

    def _lines_in(self, folder: str) -> Sequence[str]:
        return _read(self._find(os.path.join(folder, ".gitignore")))


def _read(file: str | None) -> list[str]:
    if file and stat.S_ISREG(mode_of(file)):
        with suppress(OSError), Cursor() as cursor, cursor.open(file) as opened:
            return opened.read(_LARGEST).decode("utf-8-sig", "surrogateescape").splitlines()
    return []
