"""An index for a mirror, whose files are copies with other inodes than git has recorded.

Git would read each of them again. If it ignored inodes instead, it would miss a change that keeps
a file's size and time. No git command sets these fields, so they are written here.
"""

import hashlib
import os
import struct
from collections.abc import Callable, Iterator, Sequence

# The fields of a file's `Stamp`, and those of its copy.
Copy = tuple[Sequence[int], Sequence[int]]
_HEADER = struct.Struct(">4xII")
# An entry begins with its ctime and mtime, each in two parts, then device, inode, mode, user,
# group and size. The name of its object, its flags and its path follow.
_STATUS = struct.Struct(">10I")
_HAS_MORE_FLAGS = 0x40
_LOW = 0xFFFFFFFF


def restamped(index: bytes, hashing: str, copy_of: Callable[[str], Copy | None]) -> bytes:
    """Each entry that records the original of a true copy now records the copy."""
    width = hashlib.new(hashing).digest_size
    content, owner = bytearray(index[:-width]), (os.getuid(), os.getgid())
    for at, path in _entries(index, width):
        if not (found := copy_of(os.fsdecode(path))):
            continue
        (*_, was_changed, was_inode), (*_, changed, inode) = found
        fields = list(_STATUS.unpack_from(index, at))
        if (fields[0], fields[5]) == (was_changed // 10**9 & _LOW, was_inode & _LOW):
            fields[:2], fields[5], fields[7:9] = divmod(changed, 10**9), inode & _LOW, owner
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
