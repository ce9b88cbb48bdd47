"""Which files a fleet was read from, so that a long-lived face reads it again only if it must."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

# A path's inode, size and time of change. It is empty for a missing path.
Stamp: TypeAlias = tuple[int, ...]
# A file system's clock ticks so slowly that a file this fresh could change again unnoticed.
_FRESH_NANOSECONDS = 2 * 10**9
_UNSURE: Stamp = (-1,)
_LOADING: ContextVar["Sources | None"] = ContextVar("sources", default=None)


class Sources:
    """The paths on which one loading of a fleet depended, as they then were."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._stamps: dict[str, Stamp] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        token = _LOADING.set(self)
        try:
            yield
        finally:
            _LOADING.reset(token)

    def add(self, path: Path) -> None:
        if (name := os.path.abspath(path)) not in self._stamps:
            stamp = _stamp(name)
            is_fresh = stamp and stamp[-1] > self._began - _FRESH_NANOSECONDS
            self._stamps[name] = _UNSURE if is_fresh else stamp

    def are_unchanged(self) -> bool:
        return all(_stamp(name) == stamp for name, stamp in self._stamps.items())


def note_source(*paths: Path) -> None:
    """The fleet that is being loaded depends on `paths`, whether or not they exist."""
    if sources := _LOADING.get():
        for path in paths:
            sources.add(path)


def _stamp(name: str) -> Stamp:
    """Unlike the time of modification, that of change cannot be set back."""
    try:
        status = os.stat(name)
    except (OSError, ValueError):
        return (0,) if os.path.lexists(name) else ()
    return status.st_ino, status.st_size, status.st_ctime_ns
