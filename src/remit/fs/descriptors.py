"""File descriptors that are opened without following a link."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# Passing through a folder needs no right to list it, where the system can tell the two apart.
PASS = LIST | getattr(os, "O_PATH", 0)


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def reach(folder: str) -> int:
    """A descriptor by which to pass through `folder`. A link on the way to it fails."""
    descriptor = os.open("/", PASS)
    for name in filter(None, folder.split("/")):
        with closing(descriptor) as above:
            descriptor = os.open(name, PASS, dir_fd=above)
    return descriptor
