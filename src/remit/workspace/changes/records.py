"""What the store remembers of one set of changes: a folder with `record.json`, `old` and `new`.

The record lists steps. What step 3 replaced lies at `old/3`, and a copy of what it put there at
`new/3`, unless that was too much to copy.
"""

import json
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self, TypeAlias

from remit.fs.nodes import Cursor
from remit.workspace.changes.values import ChangeError

_FORMAT = 1
RECORD = "record.json"


class Version(NamedTuple):
    """The part of a node's status that survives a rename."""

    mode: int
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        if stat.S_ISDIR(status.st_mode):
            return cls(status.st_mode, 0, 0)
        return cls(status.st_mode, status.st_size, status.st_mtime_ns)


# A node and all below it, by what each adds to its path: "", "/a", "/a/b". Empty for nothing.
Tree: TypeAlias = dict[str, Version]


class Step(NamedTuple):
    """The tree `new`, which waits at `ready`, takes the place of `old`, which goes to `aside`.

    Both of those are on the mount of `path`. Without them, only a folder's mode changes.
    """

    number: int
    path: str
    old: Tree
    new: Tree
    ready: str = ""
    aside: str = ""
    copied: bool = False

    def leaves(self) -> Iterator[str]:
        """The files, links and empty folders that it changes."""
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

    def touches(self, path: str) -> bool:
        below = ((step, path.removeprefix(step.path)) for step in self.steps)
        return any(name != path and (name in s.old or name in s.new) for s, name in below)

    def save(self) -> None:
        with open(unfinished := f"{self.folder}/{RECORD}.tmp", "w") as file:
            fields = {"format": _FORMAT, "call": self.call_id, "at": self.at, "steps": self.steps}
            file.write(json.dumps(fields))
        os.rename(unfinished, f"{self.folder}/{RECORD}")

    @classmethod
    def load(cls, folder: str) -> Self:
        try:
            with open(f"{folder}/{RECORD}") as file:
                fields = json.load(file)
            if fields["format"] != _FORMAT:
                raise ChangeError(f"{folder} was written by a newer Remit; upgrade this one")
            steps = [Step(n, p, _tree(a), _tree(b), *more) for n, p, a, b, *more in fields["steps"]]
            return cls(folder, fields["call"], fields["at"], steps)
        except (OSError, ValueError, KeyError, TypeError):
            raise ChangeError(f"{folder}/{RECORD} is damaged; move that folder away") from None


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
