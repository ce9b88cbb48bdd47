"""Whole trees as values, and the changes that turn one into another."""

import os
import stat

from remit.workspace.changes import Change, Stamp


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


def changes_between(real, stage):
    """What makes the tree `real` equal to the tree `stage`."""
    before, after = picture(real), picture(stage)
    return [
        Change(
            f"{real}/{name}",
            f"{stage}/{name}" if name in after else None,
            Stamp.of(os.lstat(f"{real}/{name}")) if name in before else None,
        )
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
