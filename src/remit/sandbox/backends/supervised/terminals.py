"""The far end of a pseudo-terminal that the caller has made itself.

A rule on `/dev/pts` would open the user's own terminals too.
"""

import errno
import os
import re
from contextlib import suppress

from remit.sandbox.backends.supervised.call import Opened, SystemCall

PATH = re.compile(rb"/dev/pts/(\d+)")
_NUMBER = re.compile(rb"^tty-index:\s*(\d+)$", re.MULTILINE)


def open_peer(call: SystemCall) -> Opened:
    """Answer the ioctl TIOCGPTPEER."""
    if (number := _number(call.pid, str(call.descriptor()))) is None:
        raise OSError(errno.ENOTTY, "not a pseudo-terminal")
    return open_own(call, number)


def open_own(call: SystemCall, number: bytes) -> Opened:
    _require_own(call, number)
    descriptor = os.open(b"/dev/pts/" + number, os.O_RDWR | os.O_NOCTTY)
    try:
        # The number could have passed to another terminal just before; now it no longer can.
        _require_own(call, number)
    except OSError:
        os.close(descriptor)
        raise
    return Opened(descriptor)


def _require_own(call: SystemCall, number: bytes) -> None:
    held = os.listdir(f"/proc/{call.pid}/fdinfo")
    if not any(_number(call.pid, descriptor) == number for descriptor in held):
        raise OSError(errno.EACCES, "another's terminal")
    call.confirm()


def _number(pid: int, descriptor: str) -> bytes | None:
    """Only the end that made a pseudo-terminal shows its number."""
    with suppress(OSError), open(f"/proc/{pid}/fdinfo/{descriptor}", "rb") as file:
        return (found := _NUMBER.search(file.read())) and found[1]
    return None
