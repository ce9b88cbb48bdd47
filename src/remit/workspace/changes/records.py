"""What the store remembers of one set of changes: a folder with `record.json`, `old` and `git`.

The record lists steps. What step 3 replaced is called `old/3`, and what it put there `new/3`. A
file's content is among the record's `pieces` under that name, or else lies at that path in the
folder. An install's new files are not kept at all.
"""

import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

from remit.fs.nodes import Cursor, Stamp
from remit.workspace.changes.values import ChangeError

_FORMAT = 2
RECORD = "record.json"
# The call under which changes that were undone are made again.
REDO = "redo"


class Version(NamedTuple):
    """The part of a node's status that survives a rename."""

    mode: int
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, status: os.stat_result | Stamp) -> Self:
        mode, size, mtime_ns, *_ = status if isinstance(status, Stamp) else Stamp.of(status)
        return cls(mode, 0, 0) if stat.S_ISDIR(mode) else cls(mode, size, mtime_ns)


# A node and all below it, by what each adds to its path: "", "/a", "/a/b". Empty for nothing.
Tree: TypeAlias = dict[str, Version]


class Step(NamedTuple):
    """The tree `new`, whose top has `inode`, waits at `slot` and is swapped with the tree `old`.

    Without a slot, only a folder's mode or a file's time changes. A `private` step changes Remit's
    own files, such as a private copy's, and is not history.
    """

    number: int
    path: str
    old: Tree
    new: Tree
    slot: str = ""
    inode: int = 0
    private: bool = False

    @property
    def is_touch(self) -> bool:
        return not self.slot and not stat.S_ISDIR(self.new[""].mode)

    def leaves(self) -> Iterator[str]:
        """The files, links and empty folders that it changes, other than in their time."""
        if self.is_touch:
            return iter(())
        names = self.old.keys() | self.new.keys()
        folders = {name.rpartition("/")[0] for name in names if name}
        for tree in (self.old, self.new):
            if tree and not stat.S_ISDIR(tree[""].mode):
                folders.discard("")
        return (self.path + name for name in names - folders)


class Record(NamedTuple):
    """`folder` is where it lies, and `at` when it was applied."""

    folder: str
    call_id: str
    at: float
    steps: Sequence[Step]
    pieces: Mapping[str, Sequence[str]]

    @property
    def git(self) -> list[str]:
        return numbered(f"{self.folder}/git")

    def touches(self, path: str) -> bool:
        below = ((step, path.removeprefix(step.path)) for step in self.steps)
        return any(name != path and (name in s.old or name in s.new) for s, name in below)

    def save(self) -> None:
        with open(unfinished := f"{self.folder}/{RECORD}.tmp", "w") as file:
            fields = {"format": _FORMAT, "call": self.call_id, "at": self.at, "steps": self.steps}
            file.write(json.dumps(fields | {"pieces": self.pieces}))
        os.rename(unfinished, f"{self.folder}/{RECORD}")

    @classmethod
    def load(cls, folder: str, *, private: bool = False) -> Self:
        try:
            with open(f"{folder}/{RECORD}") as file:
                fields = json.load(file)
            if fields["format"] > _FORMAT:
                raise ChangeError(f"{folder} was written by a newer Remit; upgrade this one")
            # The first format has no pieces, and differs in what follows a step's slot.
            rows = [row if "pieces" in fields else row[:5] for row in fields["steps"]]
            steps = [Step(n, p, _tree(a), _tree(b), *more) for n, p, a, b, *more in rows]
            steps = [step for step in steps if private or not step.private]
            return cls(folder, fields["call"], fields["at"], steps, fields.get("pieces", {}))
        except (OSError, ValueError, KeyError, TypeError):
            raise ChangeError(f"{folder}/{RECORD} is damaged; move that folder away") from None


def numbered(folder: str) -> list[str]:
    """The entries of a folder whose names are 0, 1 and so on."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [f"{folder}/{name}" for name in sorted(filter(str.isdigit, names), key=int)]


def _tree(stored: dict[str, list[int]]) -> Tree:
    return {name: Version(*version) for name, version in stored.items()}


def holds(cursor: Cursor, path: str, tree: Tree) -> bool:
    """Whether exactly `tree` is at `path`."""
    entries = 1
    for name, version in tree.items():
        status = cursor.status(path + name)
        if status is None or Version.of(status) != version:
            return False
        entries += len(cursor.names(path + name)) if stat.S_ISDIR(version.mode) else 0
    return entries == len(tree) if tree else cursor.status(path) is None
