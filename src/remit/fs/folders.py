"""Temp folders, and opening paths that a sandboxed process may be changing."""

import errno
import os
from contextlib import suppress

from remit.fs.descriptors import LIST, closing, reach


def open_folder(path: str) -> int:
    """A descriptor that can list `path`. No link on the way is followed."""
    with closing(reach(path)) as folder:
        return os.open(".", LIST, dir_fd=folder)


def remove_tree(folder: str) -> None:
    """Remove as much of `folder` as can be. Links that lead to its parent are followed."""
    from remit.fs.nodes import Cursor

    parent, name = os.path.split(os.path.abspath(folder))
    with suppress(OSError, RecursionError), Cursor() as cursor:
        cursor.remove(os.path.join(os.path.realpath(parent), name))


def move_tree(folder: str, to: str) -> None:
    """Move what `folder` holds, if anything, to `to`. No process may be at work in either.

    Between file systems, what cannot be copied, such as a pipe, is left out.
    """
    import shutil

    with suppress(OSError, RecursionError):
        if os.listdir(folder):
            os.makedirs(os.path.dirname(to), mode=0o700, exist_ok=True)
            remove_tree(to)
            shutil.move(folder, to)
    remove_tree(folder)


def pin(path: str) -> int | None:
    """A handle on `path`, on Linux. None if it is gone, or a link has taken the place of a part.

    A command that runs meanwhile could swap a folder for a link after its profile was derived.
    """
    try:
        handle = os.open(path, os.O_PATH)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
            return None
        raise
    if os.readlink(f"/proc/self/fd/{handle}") == path:
        return handle
    os.close(handle)
    return None
