"""An index for a mirror, whose files are copies with other inodes than git has recorded.

Git would read each of them again. If it ignored inodes instead, it would miss a change that keeps
a file's size and time. No git command sets these fields, so they are written here.
"""

import hashlib
import os
import struct
import time
from collections.abc import Callable, Iterator, Sequence

from remit.workspace.git.run import GitError

# The fields of a file's `Stamp`, and those of its copy.
Copy = tuple[Sequence[int], Sequence[int]]
_HEADER = struct.Struct(">4xII")
# An entry begins with its ctime and mtime, each in two parts, then device, inode, mode, user,
# group and size. The name of its object, its flags and its path follow.
_STATUS = struct.Struct(">10I")
_HAS_MORE_FLAGS = 0x40
_LOW = 0xFFFFFFFF
_SECOND = 10**9
# A file's time comes from a coarser clock.
_LAG_NS = 20_000_000


class FreshCopies:
    """The tracked files that a mirror has copied within the last second, with their marks.

    Git compares times in whole seconds, so it misses a rewrite of one that keeps its size and
    time, as `cp -p` can. Waiting would slow each command, so it starts after the first miss.
    """

    def __init__(self) -> None:
        self.marks: dict[str, Sequence[int]] = {}
        self._is_patient, self._since = False, 0

    def begin(self) -> None:
        self.marks, self._since = {}, (time.time_ns() - _LAG_NS) // _SECOND * _SECOND

    def note(self, path: str, copy: Copy) -> None:
        original, marks = copy
        if marks[3] >= self._since and original[3] // _SECOND < marks[3] // _SECOND:
            self.marks[path] = marks

    def wait(self) -> None:
        if self._is_patient and self.marks:
            time.sleep(1 + (_LAG_NS - time.time_ns() % _SECOND) / _SECOND)

    def check(self, path: str, marks: Sequence[int], is_same: bool) -> None:
        """Raise if git cannot have told that the file, which now has `marks`, has changed."""
        if not is_same and _to_git(self.marks[path]) == _to_git(marks):
            self._is_patient = True
            raise GitError(
                f"{path} was rewritten with its old size and time, too soon for git to notice "
                "here. So the output is withheld, and nothing is changed. Run it again"
            )


def _to_git(marks: Sequence[int]) -> tuple[int, ...]:
    mode, size, modified, changed, inode = marks
    return mode, size, modified // _SECOND, changed // _SECOND, inode


def restamped(index: bytes, hashing: str, copy_of: Callable[[str], Copy | None]) -> bytes:
    """Each entry that records the original of a true copy now records the copy."""
    width = hashlib.new(hashing).digest_size
    content, owner = bytearray(index[:-width]), (os.getuid(), os.getgid())
    for at, path in _entries(index, width):
        if not (found := copy_of(os.fsdecode(path))):
            continue
        (*_, was_changed, was_inode), (*_, changed, inode) = found
        fields = list(_STATUS.unpack_from(index, at))
        if (fields[0], fields[5]) == (was_changed // _SECOND & _LOW, was_inode & _LOW):
            fields[:2], fields[5], fields[7:9] = divmod(changed, _SECOND), inode & _LOW, owner
            _STATUS.pack_into(content, at, *fields)
    return bytes(content) + hashlib.new(hashing, content).digest()


def _entries(index: bytes, width: int) -> Iterator[tuple[int, bytes]]:
    """Where each entry begins, and its path."""
    (version, count), at, path = _HEADER.unpack_from(index), _HEADER.size, b""
    for _ in range(count):
        flags = at + _STATUS.size + width
        start, dropped = flags + (4 if index[flags] & _HAS_MORE_FLAGS else 2), len(path)
        if version == 4:
            # A number of varying length says how much to drop from the end of the last path.
            dropped = index[start] & 0x7F
            while index[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | index[start] & 0x7F
            start += 1
        end = index.index(0, start)
        path = path[: len(path) - dropped] + index[start:end]
        yield at, path
        # Earlier versions pad an entry to a multiple of eight bytes.
        at = end + 1 if version == 4 else at + ((end - at + 8) & ~7)
