"""Stored changes, and those on a copy, as patches."""

import os
from collections.abc import Mapping, Sequence

from remit.audit.stored import file_spans, history_of
from remit.policy.patterns import below
from remit.workspace.changes import render
from remit.workspace.changes.patches import MOST_BYTES
from remit.workspace.changes.preparing import MOST_COPIED_FILES
from remit.workspace.changes.records import Record
from remit.workspace.stage.copies import Copy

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

    def of_records(self, records: Sequence[Record]) -> str:
        folded = self._folded(records)
        # A file that someone else changed on the way has one patch for each span.
        rounds: list[dict[str, tuple[str | None, str | None]]] = [{}]
        with history_of(records) as history:
            for path, (before, after) in file_spans(history):
                sizes = [state.version.size for state in (before, after) if state]
                if path.startswith(folded) or not self._wants(path, sizes):
                    continue
                if after and not after.kept and not history.is_at(path, after):
                    self._note(path, "has changed since, and the run's version was not stored")
                    continue
                if path in rounds[-1]:
                    rounds.append({})
                free = next(files for files in rounds if path not in files)
                free[path] = before.kept if before else None, after.kept or path if after else None
        return "".join(map(self._rendered, rounds))

    def of_copy(self, copy: Copy) -> str:
        changes, left_out = copy.review()
        for name in left_out:
            if self._wants(path := f"{copy.workspace}/{name}".rstrip("/"), []):
                self._note(path, "stays on the copy: git ignores it, or the grant lacks it")
        files = {}
        for path, source, expected in changes:
            old = copy.layer.former(path) if expected else None
            new = str(source) if source else None
            if self._wants(path, [os.lstat(side).st_size for side in (old, new) if side]):
                files[path] = old, new
        return self._rendered(files)

    def _folded(self, records: Sequence[Record]) -> tuple[str, ...]:
        """An install would bury the rest, so its folder is shown only when it is named."""
        sizes = {s.path: len(s.old) + len(s.new) for record in records for s in record.steps}
        large = [] if self._paths else [p for p, size in sizes.items() if size > MOST_COPIED_FILES]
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
