"""Whole trees as values, and the changes that turn one into another."""

import os
import stat

from remit.workspace.changes import Change, Stamp
from remit.workspace.changes.history import History
from remit.workspace.changes.sieve import Sieve


def picture(root):
    """{relative path: (mode, content or target)} of all below `root`."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = (mode, content)
    return found


def changes_between(real, stage, move=False):
    """What makes the tree `real` equal to the tree `stage`."""
    before, after = picture(real), picture(stage)
    return [
        Change(
            f"{real}/{name}",
            f"{stage}/{name}" if name in after else None,
            Stamp.of(os.lstat(f"{real}/{name}")) if name in before else None,
            move=move,
        )
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]


def undo(store, run="r"):
    """Undo what can be, and give the reasons for the rest."""
    with History.of(store, store.records(run)) as history:
        changes, refused = history.reversal()
        with store.locked():
            sieve = Sieve(changes, conflicts=refused)
            store.commit("undo/undo", sieve.changes.values())
    return sieve.refused
