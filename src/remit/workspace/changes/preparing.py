"""The slow work, done before anything changes: each new tree is built a rename from its place."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from remit.fs.descriptors import closing
from remit.fs.nodes import Mover, give_owner
from remit.workspace.changes.planning import Chmod, New, Swap
from remit.workspace.changes.records import Step, Tree, Version

# New content is copied for later diffs up to these totals. An install is not worth copying.
MOST_COPIED_FILES = 1000
MOST_COPIED_BYTES = 32 << 20
_OVERLAY = ("user.overlay.", "trusted.overlay.")


def slots(plan: Sequence[Swap | Chmod], scratch: str, mover: Mover) -> list[str]:
    """For each step, the start of a name for working files: in `scratch`, or else beside it."""
    token, found = os.urandom(8).hex(), []
    starts: dict[str, str] = {}
    for number, step in enumerate(plan):
        if (folder := step.path.rpartition("/")[0]) not in starts:
            near = mover.can_rename(step.path, f"{scratch}/")
            starts[folder] = f"{scratch}/" if near else f"{folder}/.remit-{token}-"
        found.append(f"{starts[folder]}{number}")
    return found


class Preparer:
    """With `move`, sources are taken away where they can be. With `fresh`, they are dated now."""

    def __init__(self, store: str, folder: str, mover: Mover, *, move: bool, fresh: bool) -> None:
        self._store, self._folder, self._mover = f"{store}/", folder, mover
        self._move, self._fresh = move and not fresh, fresh
        self._files, self._bytes = MOST_COPIED_FILES, MOST_COPIED_BYTES

    def step(self, number: int, planned: Swap | Chmod, slot: str) -> Step:
        mover, kept = self._mover, f"{self._folder}/old/{number}"
        if isinstance(planned, Chmod):
            mover.target.mkdir(kept)
            mover.target.chmod(kept, planned.old)
            path, before, after = planned
            return Step(number, path, {"": Version(before, 0, 0)}, {"": Version(after, 0, 0)})
        path, status, old, new = planned
        ready, aside = f"{slot}.new", kept
        if status and (is_shared(status) or not slot.startswith(self._store)):
            mover.copy_tree(path, kept)
            aside = f"{slot}.old"
        tree: Tree = {}
        if new:
            self._build(new, ready, "", tree)
            if status and stat.S_ISREG(status.st_mode) and stat.S_ISREG(tree[""].mode):
                tree[""] = self._inherit(path, status, ready, mode=isinstance(new.source, bytes))
        return Step(number, path, old, tree, ready, aside, self._copies(number, ready, tree))

    def _build(self, new: New, top: str, name: str, tree: Tree) -> None:
        mover, source, to = self._mover, new.source, top + name
        if isinstance(source, bytes):
            mover.target.write(to, source)
        elif source and self._move and new.movable and mover.can_rename(source, to):
            mover.rename(source, to)
            self._adopt(new, top, name, tree)
            return
        elif source and new.status and not stat.S_ISDIR(new.status.st_mode):
            # Only what the user once had may be set-user-id.
            bits = 0o7777 if source.startswith(self._store) else 0o777
            mover.copy(source, to, bits=bits, fresh=self._fresh)
        else:
            mover.target.mkdir(to)
            for child, below in new.children.items():
                self._build(below, top, f"{name}/{child}", tree)
            if new.status:
                mover.target.chmod(to, new.status.st_mode)
        folder, last = mover.target.at(to)
        tree[name] = Version.of(os.lstat(last, dir_fd=folder))

    def _adopt(self, new: New, top: str, name: str, tree: Tree) -> None:
        """Note a tree that was moved. An overlay's marks on it would mislead the next overlay."""
        assert new.status is not None
        tree[name] = Version.of(new.status)
        with suppress(OSError, AttributeError):
            for mark in os.listxattr(top + name, follow_symlinks=False):
                if mark.startswith(_OVERLAY):
                    os.removexattr(top + name, mark, follow_symlinks=False)
        for child, below in new.children.items():
            self._adopt(below, top, f"{name}/{child}", tree)

    def _inherit(self, path: str, status: os.stat_result, ready: str, *, mode: bool) -> Version:
        """A replaced file keeps its owner and extended attributes, as if written in place."""
        with closing(self._mover.target.descriptor(ready)) as new:
            give_owner(new, status)
            with suppress(OSError, AttributeError), self._mover.source.open(path) as old:
                wanted = status.st_mode & 0o777 if mode else stat.S_IMODE(os.fstat(new).st_mode)
                for name in os.listxattr(old.fileno()):
                    if name.startswith(("user.", "system.posix_acl", "security.selinux")):
                        os.setxattr(new, name, os.getxattr(old.fileno(), name))
                        os.fchmod(new, wanted)
            if mode:
                os.fchmod(new, status.st_mode & 0o777)
            return Version.of(os.fstat(new))

    def _copies(self, number: int, ready: str, tree: Tree) -> bool:
        size = sum(version.size for version in tree.values())
        if not tree or len(tree) > self._files or size > self._bytes:
            return False
        self._files, self._bytes = self._files - len(tree), self._bytes - size
        self._mover.copy_tree(ready, f"{self._folder}/new/{number}")
        return True


def is_shared(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1
