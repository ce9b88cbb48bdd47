"""A system call that seccomp has stopped, and handed to the guardian."""

import fcntl
import os
import struct
from typing import NamedTuple

CWD = -100
_STILL_WAITING, _PATH_MAX = 0x40082102, 4096  # The first is SECCOMP_IOCTL_NOTIF_ID_VALID.


class NotOursError(Exception):
    """The kernel performs the call, and Landlock judges it as it does any other."""


class Opened(NamedTuple):
    """The answer to a call that gives a descriptor: one of the guardian's, which then closes."""

    descriptor: int


class SystemCall(NamedTuple):
    """`given` are its arguments by name."""

    listener: int
    ticket: int
    pid: int
    name: str
    given: dict[str, int]

    def peek(self, argument: str, size: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.given[argument])

    def text(self, argument: str) -> bytes:
        return (
            self.peek(argument, _PATH_MAX).partition(b"\0")[0] if self.given.get(argument) else b""
        )

    def descriptor(self) -> int:
        low = self.given.get("fd", CWD) & 0xFFFFFFFF
        return int(struct.unpack("<i", struct.pack("<I", low))[0])

    def confirm(self) -> None:
        """Raise OSError if the caller has gone, since its process id may be another's by now."""
        fcntl.ioctl(self.listener, _STILL_WAITING, struct.pack("<Q", self.ticket))
