"""Taking one prepared step, and taking it back from wherever a kill left it.

Each `mover` here goes from the real place to the step's slot.
"""

import os
import stat
from contextlib import ExitStack, suppress
from functools import partial

from remit.fs import swaps
from remit.fs.descriptors import closing
from remit.fs.nodes import Cursor, Mover
from remit.workspace.changes.records import Step, Tree, Version, holds
from remit.workspace.changes.sieve import is_in_use
from remit.workspace.changes.values import CHANGED, IN_USE


def take(step: Step, mover: Mover) -> None:
    """A person takes no lock, so what a step replaces is checked again once it is set aside."""
    if not step.slot:
        return _restamp(mover.source, step.path, step.old[""], step.new[""])
    if step.private or not step.old:
        return _swap(step, mover, step.old, step.new)
    with ExitStack() as stack:
        # While this is open, a writer that arrives waits. If one does, the file is put back for it.
        guard = None
        if stat.S_ISREG(step.old[""].mode):
            with suppress(PermissionError, FileNotFoundError):
                guard = stack.enter_context(closing(mover.source.descriptor(step.path)))
        # The sieve has just looked for writers in a folder, so once more, afterwards, is enough.
        if guard is not None and swaps.is_being_written(guard):
            raise OSError(0, IN_USE)
        if not holds(mover.source, step.path, step.old):
            raise OSError(0, CHANGED)
        _swap(step, mover, step.old, step.new)
        if reason := _obstacle(mover.target, step.slot, step.old, guard):
            _swap(step, mover, step.new, step.old)
            raise OSError(0, reason)
    return None


def take_back(step: Step, mover: Mover) -> bool:
    """False if someone has built on the step since, so that it must stand."""
    real, spare = mover.source, mover.target
    if not step.slot:
        _restamp(real, step.path, step.new[""], step.old[""])
        return True
    with suppress(FileNotFoundError, NotADirectoryError):
        swaps.mend(real.at(step.path), spare.at(step.slot))
    waiting = spare.status(step.slot)
    if (waiting.st_ino if waiting else 0) == step.inode:
        return True
    if not step.private and _obstacle(real, step.path, step.new, None):
        return False
    _swap(step, mover, step.new, step.old)
    return True


def keep_inode(step: Step, mover: Mover) -> None:
    """After a step that replaced a file, give the old inode the new content and its place back.

    A watcher such as `node --watch` follows the inode. The path has the whole new content at every
    moment, and whoever has the old file open or linked keeps the old content.
    """
    real, spare, path, slot = mover.source, mover.target, step.path, step.slot
    with suppress(OSError), open(real.descriptor(path), "rb") as new:
        if swaps.is_being_written(new.fileno()) or not holds(real, path, step.new):
            return
        with open(spare.descriptor(slot, os.O_WRONLY | os.O_NOFOLLOW), "wb") as old:
            swaps.take_alone(old.fileno())
            if any(os.fstat(each.fileno()).st_nlink != 1 for each in (old, new)):
                return
            old.truncate(old.write(new.read()))
            os.fsync(old.fileno())
        spare.set_time(slot, step.new[""].mtime_ns)
        # Nothing would mend an exchange that a kill cut short.
        swap = partial(swaps.exchange_at_once, real.at(path), spare.at(slot))
        if (
            holds(spare, slot, step.new)
            and swap()
            and _obstacle(spare, slot, step.new, new.fileno())
        ):
            swap()


def _obstacle(cursor: Cursor, path: str, tree: Tree, guard: int | None) -> str | None:
    """A writer is looked for first. One that has gone by then has left its mark on the file."""
    if guard is not None:
        is_used = swaps.is_being_written(guard)
    else:
        is_used = any(is_in_use(cursor, path + name) for name in tree)
    return IN_USE if is_used else None if holds(cursor, path, tree) else CHANGED


def _swap(step: Step, mover: Mover, in_place: Tree, in_slot: Tree) -> None:
    real, spare = (mover.source, step.path), (mover.target, step.slot)
    # Moving a folder rewrites its `..`, which needs the right to write to it.
    locked = [
        (start, end, tree[""].mode)
        for start, end, tree in ((real, spare, in_place), (spare, real, in_slot))
        if tree and stat.S_ISDIR(tree[""].mode) and not tree[""].mode & stat.S_IWUSR
    ]
    for (cursor, path), _, mode in locked:
        cursor.chmod(path, mode | stat.S_IWUSR)
    here, there = mover.source.at(step.path), mover.target.at(step.slot)
    if in_place and in_slot:
        swaps.exchange(here, there)
    else:
        swaps.move(*((here, there) if in_place else (there, here)))
    for _, (cursor, path), mode in locked:
        cursor.chmod(path, mode)


def _restamp(real: Cursor, path: str, old: Version, new: Version) -> None:
    """Change a folder's mode or a file's time, unless someone else just has."""
    if (status := real.status(path)) and Version.of(status) == old:
        if stat.S_ISDIR(new.mode):
            real.chmod(path, new.mode)
        else:
            real.set_time(path, new.mtime_ns)
