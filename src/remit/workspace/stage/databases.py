"""Noticing that a command has only read a SQLite database which another program holds open.

On the stage, the command is the database's only user. So even a reader rebuilds the `-shm` file,
and on closing moves the pages of the write-ahead log into the database, and deletes both.
"""

import stat
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from remit.fs.nodes import Mover
from remit.workspace.changes.sieve import database_of, is_in_use
from remit.workspace.stage.view import Difference

# As in https://sqlite.org/fileformat.html: a log's page size and salt, and then for each frame
# its page's number, the database's size in pages if the frame ends a commit, and the salt again.
_LOG, _FRAME = struct.Struct(">8xI4x8s8x"), struct.Struct(">II8s8x")
_BLOCK = 1 << 16


def only_read(differences: Sequence[Difference], mover: Mover) -> set[str]:
    """The files of each such database, if the command left it with just what it now holds."""
    found = set[str]()
    for database in {database_of(each.path) for each in differences if each.path.endswith("-shm")}:
        unit = {each.path: each for each in differences if database_of(each.path) == database}
        is_real = all(each.seen in (None, each.path) for each in unit.values())
        with suppress(OSError, struct.error):
            if is_real and is_in_use(mover.target, database) and _is_same(database, unit, mover):
                found.update(unit)
    return found


def _is_same(database: str, unit: dict[str, Difference], mover: Mover) -> bool:
    main, log = unit.get(database), unit.get(f"{database}-wal")
    if f"{database}-journal" in unit or (main and not main.source):
        return False
    if log and log.source:
        # An empty log holds no commit.
        left = mover.source.status(log.source)
        if not left or (left.st_size and not mover.is_same(log.source, log.path)):
            return False
        log = None if left.st_size else log
    if not (main or log):
        return True
    if main and stat.S_IMODE(main.mode) != stat.S_IMODE(_mode_of(database, mover)):
        return False
    with (
        mover.source.open((main and main.source) or database) as result,
        mover.target.open(database) as real,
        mover.target.open(f"{database}-wal") as frames,
    ):
        return _is_checkpoint(result, real, frames)


def _mode_of(path: str, mover: Mover) -> int:
    return status.st_mode if (status := mover.target.status(path)) else 0


def _is_checkpoint(result: BinaryIO, database: BinaryIO, log: BinaryIO) -> bool:
    """Whether `result` is `database` with each commit of `log` written into it."""
    committed, pending = dict[int, int](), dict[int, int]()
    size, length = _BLOCK, database.seek(0, 2)
    if heading := log.read(_LOG.size):
        size, salt = _LOG.unpack(heading)
        while len(frame := log.read(_FRAME.size)) == _FRAME.size and size:
            page, pages, its_salt = _FRAME.unpack(frame)
            if its_salt != salt:
                break
            pending[(page - 1) * size] = log.seek(size, 1) - size
            if pages:
                committed.update(pending)
                pending, length = {}, pages * size
    if not 0 < size <= _BLOCK or result.seek(0, 2) != length:
        return False
    result.seek(0)
    for start in range(0, length, size):
        file = log if start in committed else database
        file.seek(committed.get(start, start))
        if file.read(size) != result.read(size):
            return False
    return True
