"""The mirrors that are kept between runs, so that a later run copies only what has changed.

The mirror in the folder NAME has its index in `NAME.index`, which its one user keeps locked. An
index is never trusted: a mirror is checked against it, and then against the view, before each use.
A mirror that may hold a job's last changes is neither used nor freed until `rescue` has kept those.
"""

import fcntl
import hashlib
import marshal
import os
import stat
import sys
import tempfile
import time
from contextlib import suppress
from glob import glob
from itertools import count
from typing import BinaryIO

from remit.core.settings import Settings
from remit.fs.folders import remove_tree
from remit.policy.paths import TEMP_PREFIX, Places
from remit.sandbox.errors import SandboxError
from remit.workspace.stage import unlanded
from remit.workspace.stage.mirror import Mirror
from remit.workspace.stage.mirror_state import FolderIndex
from remit.workspace.stage.view import View

MOST_BYTES = 20 * 2**30
MOST_MIRRORS = 32
_INDEX = ".index"
# Raise this when the index changes its form.
_FORM = 2


class Mirrors:
    """Those that one run has taken. It keeps them until it is closed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._taken: dict[Mirror, tuple[BinaryIO, str]] = {}
        self._idle: dict[Mirror, object] = {}

    def take(self, view: View, mounted: bool, user: object) -> Mirror:
        """Only agents with the same rules on reading ever get the same mirror.

        `user` gets the one that it last had, if that is free, since its caches may name the path.
        """
        reading, workspace = view.scopes.reading, view.places.workspace
        kind = (_FORM, sys.version_info[:2], workspace, mounted, reading[2:])
        stem = f"{home(self._settings)}/{hashlib.sha256(ascii(kind).encode()).hexdigest()[:10]}"
        if fitting := [mirror for mirror in self._idle if mirror.prefix.startswith(stem)]:
            mirror = max(fitting, key=lambda each: self._idle[each] is user)
            del self._idle[mirror]
            return mirror
        for prefix in (f"{stem}{number:02}" for number in count()):
            if index := _locked(prefix):
                if unlanded.last_batch(prefix):
                    index.close()
                    continue
                os.makedirs(prefix, mode=0o700, exist_ok=True)
                self._taken[mirror := Mirror(prefix, _read(index))] = index, workspace
                return mirror
        raise AssertionError

    def give_back(self, mirror: Mirror, user: object) -> None:
        unlanded.forget(mirror.prefix)
        if mirror.is_sound:
            self._idle[mirror] = user

    def close(self) -> None:
        for mirror, (index, workspace) in self._taken.items():
            with suppress(OSError), index:
                if mirror in self._idle:
                    _save(index, mirror, workspace)
                elif not unlanded.last_batch(mirror.prefix):
                    _remove(mirror.prefix)
        if self._taken:
            self._taken, self._idle = {}, {}
            free(self._settings)


def home(settings: Settings) -> str:
    """It is not below the user's home, where tools would find settings that they may not open."""
    for parent in (os.path.expanduser(settings.mirror_parent or "/var/tmp"), tempfile.gettempdir()):
        folder = f"{os.path.realpath(parent)}/{TEMP_PREFIX}mirrors-{os.getuid()}"
        with suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            status = os.lstat(folder)
            is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
            if is_closed and status.st_uid == os.getuid():
                return folder
    raise SandboxError(f"{folder} is not yours alone; point REMIT_MIRROR_DIR at another folder")


def rescue(settings: Settings, places: Places) -> list[str]:
    """Keep what killed runs have left in this workspace's mirrors, and say where it is."""
    try:
        notes = glob(f"*{unlanded.NOTE}", root_dir=(folder := home(settings)))
    except SandboxError:
        return []
    lines = []
    for prefix in (f"{folder}/{name.removesuffix(unlanded.NOTE)}" for name in sorted(notes)):
        if index := _locked(prefix):
            with index:
                lines += unlanded.keep(prefix, places)
    return lines


def free(settings: Settings, unused_for: float = float("inf")) -> None:
    """Remove the idle mirrors that have not been used for so many seconds, or whose workspace is
    gone, and then the oldest ones until the rest are within the bounds."""
    folder, ages = home(settings), {}
    for name in os.listdir(folder):
        prefix = f"{folder}/{name.partition('.')[0]}"
        ages[prefix] = 0.0
        with suppress(OSError):
            ages[prefix] = time.time() - os.stat(prefix + _INDEX).st_mtime
    room, places = MOST_BYTES, MOST_MIRRORS
    for prefix in sorted(ages, key=ages.__getitem__):
        if index := _locked(prefix):
            with index:
                if (batch := unlanded.last_batch(prefix)) and os.path.isdir(batch.workspace):
                    continue
                size, workspace = _heading(index)
                is_wanted = os.path.isdir(workspace) and ages[prefix] < unused_for
                if is_wanted and places and size <= room:
                    room, places = room - size, places - 1
                else:
                    _remove(prefix)


def _locked(prefix: str) -> BinaryIO | None:
    """The mirror's index, locked until it is closed. None if another has it."""
    index = open(os.open(prefix + _INDEX, os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
    with suppress(BlockingIOError):
        fcntl.flock(index, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have removed it.
        if os.fstat(index.fileno()).st_nlink:
            return index
    index.close()
    return None


def _heading(index: BinaryIO) -> tuple[int, str]:
    """The size of the mirror, and its workspace."""
    with suppress(EOFError, ValueError, TypeError):
        size, workspace = marshal.load(index)
        return size, workspace
    return 0, ""


def _read(index: BinaryIO) -> dict[str, FolderIndex]:
    _heading(index)
    with suppress(EOFError, ValueError, TypeError):
        return {folder: FolderIndex(*each) for folder, each in marshal.loads(index.read())}
    return {}


def _save(index: BinaryIO, mirror: Mirror, workspace: str) -> None:
    size = sum(marks[1] for each in mirror.index.values() for marks in each.own.values())
    index.seek(0)
    index.truncate()
    index.write(marshal.dumps((size, workspace)))
    index.write(marshal.dumps([(folder, (*each,)) for folder, each in mirror.index.items()]))


def _remove(prefix: str) -> None:
    """It is first moved aside, so that what cannot be removed is never used again."""
    aside = tempfile.mkdtemp(dir=os.path.dirname(prefix))
    for number, folder in enumerate((prefix, f"{prefix}.snapshots")):
        with suppress(OSError):
            os.chmod(folder, 0o700)
            os.rename(folder, f"{aside}/{number}")
    unlanded.forget(prefix)
    with suppress(FileNotFoundError):
        os.unlink(prefix + _INDEX)
    remove_tree(aside)
