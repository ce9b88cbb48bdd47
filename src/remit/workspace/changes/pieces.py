"""File content for undo and diffs, cut into pieces that are each stored once, under their hash.

A cut depends on the line before it and not on its offset, so an insertion changes only one piece.
"""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from zlib import crc32

from remit.fs.nodes import Cursor
from remit.workspace.changes.records import Version
from remit.workspace.changes.values import ChangeError

_SMALLEST, _LARGEST = 64 << 10, 1 << 20


class Pieces:
    """Only the holder of the store's lock may add or remove any."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def put(self, cursor: Cursor, path: str, *, sync: bool = False) -> list[str]:
        """Store a file's content or a link's target, and name its pieces."""
        names = []
        for piece in _cut(cursor, path):
            names.append(name := sha256(piece).hexdigest())
            if not self._has(name, len(piece)):
                os.makedirs(self._folder, exist_ok=True)
                with open(unfinished := f"{self._folder}/unfinished", "wb") as file:
                    file.write(piece)
                    if sync:
                        file.flush()
                        os.fsync(file.fileno())
                os.rename(unfinished, f"{self._folder}/{name}")
        return names

    def put_original(
        self, cursor: Cursor, path: str, *, is_edited: bool, always: bool
    ) -> list[str] | None:
        """Like `put`, but None for a file that is cheaper to move, unless it is `always` wanted.

        This may be the only copy of someone's work, so it must outlast a loss of power.
        """
        is_large = (status := cursor.status(path)) is not None and status.st_size > _SMALLEST
        with suppress(PermissionError):
            if always:
                return self.put(cursor, path, sync=True)
            if is_large or is_edited:
                start = next(_cut(cursor, path))
                if (is_large and is_edited) or self._has(sha256(start).hexdigest(), len(start)):
                    return self.put(cursor, path, sync=True)
        return None

    def restore(self, names: Sequence[str], version: Version, to: str) -> None:
        """Make the file or link again, at `to`."""
        if stat.S_ISLNK(version.mode):
            return os.symlink(self._read(names[0]), to)
        with open(to, "xb") as file:
            for piece in map(self._read, names):
                # Zeros at the end become a hole, so that a sparse file stays one.
                data = piece.rstrip(b"\0")
                file.seek(len(piece) - file.write(data), os.SEEK_CUR)
            file.truncate()
        return os.chmod(to, stat.S_IMODE(version.mode))

    def keep_only(self, names: Collection[str]) -> None:
        for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
            if name not in names:
                os.unlink(f"{self._folder}/{name}")

    def _has(self, name: str, size: int) -> bool:
        try:
            return os.stat(f"{self._folder}/{name}").st_size == size
        except FileNotFoundError:
            return False

    def _read(self, name: str) -> bytes:
        with suppress(OSError), open(f"{self._folder}/{name}", "rb") as file:
            if sha256(piece := file.read()).hexdigest() == name:
                return piece
        raise ChangeError(f"{self._folder}/{name} is missing or damaged")


def names_of(cursor: Cursor, path: str) -> list[str]:
    return [sha256(piece).hexdigest() for piece in _cut(cursor, path)]


def _cut(cursor: Cursor, path: str) -> Iterator[bytes]:
    """At least one piece. The chance of a cut grows with a line's length, so sizes are alike."""
    if (status := cursor.status(path)) and stat.S_ISLNK(status.st_mode):
        yield os.fsencode(cursor.target(path))
        return
    with cursor.open(path) as raw, open(raw.fileno(), "rb", closefd=False) as file:
        piece = bytearray(file.read(_SMALLEST))
        for line in iter(partial(file.readline, _SMALLEST), b""):
            piece += line
            if len(piece) >= _LARGEST or crc32(line) % _SMALLEST < len(line):
                yield bytes(piece)
                piece = bytearray(file.read(_SMALLEST))
        yield bytes(piece)
