"""The files that are open for writing on macOS, which has no leases, by a look at every process.

The numbers and layouts are those of <sys/proc_info.h>. Other users' processes are not seen.
"""

import ctypes
import os
import struct
import time
from collections.abc import Iterator
from typing import Any

_LIST_DESCRIPTORS, _VNODE, _VNODE_INFO, _FOR_WRITING = 1, 1, 1, 2
# Of a `vnode_fdinfo`: the flags with which it was opened, the device and the inode.
_INFO, _INFO_SIZE = struct.Struct("I20xI4xQ"), 176
_ROOM = 1 << 20
# One look serves the many files of one set of changes.
_FRESH_SECONDS = 0.25


class Writers:
    def __init__(self) -> None:
        self._found: set[tuple[int, int]] = set()
        self._until = 0.0

    def forget(self) -> None:
        self._until = 0.0

    def have(self, status: os.stat_result) -> bool:
        """A yes always comes from a new look, since the writer may just have finished."""
        file = status.st_dev % 2**32, status.st_ino
        if file in self._found or time.monotonic() > self._until:
            self._found = set(_written(ctypes.CDLL(None)))
            self._until = time.monotonic() + _FRESH_SECONDS
        return file in self._found


def _written(system: Any) -> Iterator[tuple[int, int]]:
    room, info = ctypes.create_string_buffer(_ROOM), ctypes.create_string_buffer(_INFO_SIZE)
    count = max(system.proc_listallpids(room, _ROOM), 0)
    for pid in struct.unpack_from(f"{count}i", room):
        size = system.proc_pidinfo(pid, _LIST_DESCRIPTORS, ctypes.c_uint64(0), room, _ROOM)
        for descriptor, kind in struct.iter_unpack("iI", ctypes.string_at(room, max(size, 0))):
            if (
                kind == _VNODE
                and system.proc_pidfdinfo(pid, descriptor, _VNODE_INFO, info, _INFO_SIZE)
                == _INFO_SIZE
            ):
                flags, device, inode = _INFO.unpack_from(info)
                if flags & _FOR_WRITING:
                    yield device, inode


writers = Writers()
