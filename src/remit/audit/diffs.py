"""Stored changes, and those on a copy, as patches."""

import os
import stat
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from remit.audit.stored import file_spans
from remit.core.text import counted
from remit.fs.ignores import Ignores
from remit.policy.patterns import below
from remit.workspace.changes import Store, content_id, render
from remit.workspace.changes.history import History
from remit.workspace.changes.patches import MOST_BYTES
from remit.workspace.changes.planning import MOST_KEPT_FILES
from remit.workspace.changes.records import Record
from remit.workspace.stage.copies import Copy, tracked_in

_LARGEST_DIFF = 16 * MOST_BYTES
# By path, where its old and its new version lie.
_Files = Mapping[str, tuple[str | None, str | None]]


def shown(path: str, workspace: str) -> str:
    return path if below(path, workspace) is None else os.path.relpath(path, workspace)


class Patcher:
    """With `paths`, it shows only what lies at or below them. `notes` name what it leaves out."""

    def __init__(self, workspace: str, paths: Sequence[str] = ()) -> None:
        self.notes: list[str] = []
        self._workspace, self._paths = workspace, paths

    def of_records(
        self, store: Store, records: Sequence[Record], by_commands: Collection[str] = ()
    ) -> str:
        """Of the paths `by_commands`, those that git ignores are only counted."""
        folded, ignored = self._folded(records), Counter[str]()
        # A file that someone else changed on the way has one patch for each span.
        rounds: list[dict[str, tuple[str | None, str | None]]] = [{}]
        with History.of(store, records) as history:
            for path, (before, after) in file_spans(history):
                sizes = [state.version.size for state in (before, after) if state]
                if path.startswith(folded):
                    continue
                if path in by_commands and (top := self._ignored(path)):
                    ignored[top + "/" * (top != path)] += 1
                elif not self._wants(path, sizes):
                    continue
                elif after and not after.kept and not history.is_at(path, after):
                    self._note(path, "has changed since, and the run's version was not stored")
                else:
                    if path in rounds[-1]:
                        rounds.append({})
                    free = next(files for files in rounds if path not in files)
                    new = (history.place_of(after) or path) if after else None
                    free[path] = history.place_of(before) if before else None, new
            for top, count in ignored.items():
                files = f"/ ({counted(count, 'file')})" if top.endswith("/") else ""
                name = shown(top, self._workspace) + files
                self.notes.append(f"not shown: {name}, which git ignores; name it to see it")
            return "".join(map(self._rendered, rounds))

    def _ignored(self, path: str) -> str | None:
        top = None if self._paths else self._ignores.outermost(path, folder=False)
        return top if top and path not in self._tracked else None

    @cached_property
    def _ignores(self) -> Ignores:
        return Ignores(self._workspace, lambda path: path)

    @cached_property
    def _tracked(self) -> set[str]:
        return tracked_in(self._workspace)

    def of_copy(self, copy: Copy) -> str:
        changes, left_out = copy.review()
        for name in left_out:
            if self._wants(path := f"{copy.workspace}/{name}".rstrip("/"), []):
                why = "git ignores it or where it may have gone, or the grant lacks it"
                self._note(path, f"stays on the copy: {why}")
        files = {}
        with tempfile.TemporaryDirectory() as scratch:
            for path, source, expected, *_ in changes:
                old = copy.layer.former(path) if expected else None
                new = str(source) if source else None
                if self._wants(path, [os.lstat(side).st_size for side in (old, new) if side]):
                    merged = _merged(path, old, new, scratch) if new else None
                    files[path] = (path, merged) if merged else (old, new)
            return self._rendered(files)

    def _folded(self, records: Sequence[Record]) -> tuple[str, ...]:
        """An install would bury the rest, so its folder is shown only when it is named."""
        sizes = {s.path: len(s.old) + len(s.new) for record in records for s in record.steps}
        large = [] if self._paths else [p for p, size in sizes.items() if size > MOST_KEPT_FILES]
        for path in large:
            self._note(
                path, f"came or went whole, with {sizes[path]:,} entries; name it to see them"
            )
        return tuple(f"{path}/" for path in large)

    def _wants(self, path: str, sizes: Sequence[int]) -> bool:
        if self._paths and all(below(path, wanted) is None for wanted in self._paths):
            return False
        if max(sizes, default=0) > MOST_BYTES:
            self._note(path, f"is larger than {MOST_BYTES >> 20} MiB")
            return False
        return True

    def _note(self, path: str, why: str) -> None:
        self.notes.append(f"not shown: {shown(path, self._workspace)} {why}")

    def _rendered(self, files: _Files) -> str:
        inside, outside = [], []
        for path, (old, new) in files.items():
            if (name := shown(path, self._workspace)).startswith("/"):
                self.notes.append(f"{path} is outside the workspace, and is shown from /")
                outside.append((name[1:], old, new))
            else:
                inside.append((name, old, new))
        return render(inside, _LARGEST_DIFF) + render(outside, _LARGEST_DIFF)


def _merged(path: str, old: str | None, new: str, scratch: str) -> str | None:
    """A file in `scratch` with a copy's change from `old` to `new`, made to the user's newer file.

    After a rebase or a merge, both sides have some of the same edits. A patch from `old` would
    hold those, and `patch` would make them a second time. There is no such file if the user's is
    still `old`, if either side is not text, or if the two conflict.
    """
    from remit.workspace.git.run import GitError, git

    with suppress(GitError, OSError):
        now, own = os.lstat(path), os.lstat(new)
        if not (stat.S_ISREG(now.st_mode) and stat.S_ISREG(own.st_mode)):
            return None
        if now.st_size > MOST_BYTES or os.path.realpath(path) != path:
            return None
        if old and (os.lstat(old).st_mode != now.st_mode or content_id(old) == content_id(path)):
            return None
        text = git(scratch, "merge-file", "--stdout", path, old or os.devnull, new)
        merged = Path(scratch, os.urandom(8).hex())
        merged.write_bytes(text)
        merged.chmod(stat.S_IMODE(own.st_mode))
        return os.path.realpath(merged)
    return None
