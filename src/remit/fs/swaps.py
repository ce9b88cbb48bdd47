"""Replacing a file that other programs may be using, without losing what they write."""

import errno
import fcntl
import os
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

# What a swap sets aside for a moment, on a file system that cannot exchange two names.
_ASIDE = "~"
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
# These grant a lease only while their server lets them cache the file.
_REMOTE = ("nfs", "cifs", "smb")

# A folder's descriptor, and a name in it.
Place = tuple[int, str]


def look_afresh() -> None:
    """Have the next answer of `is_being_written` rest on nothing that was seen before."""
    if sys.platform == "darwin":
        from remit.fs.writers import writers

        writers.forget()


def is_being_written(descriptor: int) -> bool:
    """Whether any program has the file open for writing. `descriptor` is open for reading only.

    On Linux, the answer also holds new writers back until `descriptor` is closed, and asking again
    tells whether one is waiting. For another user's file there, and for another user's program
    on macOS, only locks are seen.
    """
    if sys.platform == "darwin":
        from remit.fs.writers import writers

        if writers.have(os.fstat(descriptor)):
            return True
    elif sys.platform == "linux":
        try:
            # The kernel announces a waiting writer with a signal. This one is ignored by default.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            if error.errno == errno.EAGAIN and not _is_remote(os.fstat(descriptor).st_dev):
                return True
        else:
            return False
    return _is_locked(descriptor)


def take_alone(descriptor: int) -> None:
    """Raise if any program has the file open or mapped. Else they wait until this is closed."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "only Linux can tell")
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)


def _is_locked(descriptor: int) -> bool:
    """Whether another process holds a lock of the kind that databases take."""
    layout, kind_at = ("hhqqi4x", 0) if sys.platform == "linux" else ("qqihh", 3)
    asked = [fcntl.F_WRLCK if at == kind_at else 0 for at in range(5)]
    with suppress(OSError):
        found = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, *asked))
        return bool(struct.unpack(layout, found)[kind_at] != fcntl.F_UNLCK)
    return False


def _is_remote(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        kinds = (line.partition(" - ")[2] for line in mounts if line.split()[2] == number)
        return any(kind.startswith(_REMOTE) for kind in kinds)
    return False


def exchange_at_once(real: Place, spare: Place) -> bool:
    """False, with nothing done, if the file system cannot."""
    return _rename_specially(real, spare, exchanging=True)


def exchange(real: Place, spare: Place) -> None:
    """Give each of two nodes the other's name. After a kill, `mend` must be called."""
    if not exchange_at_once(real, spare):
        _rename(real, aside := (spare[0], spare[1] + _ASIDE))
        _rename(spare, real)
        _rename(aside, spare)


def mend(real: Place, spare: Place) -> None:
    """Finish or reverse an exchange that was cut short."""
    if _exists(aside := (spare[0], spare[1] + _ASIDE)):
        move(aside, real if _exists(spare) else spare)


def move(source: Place, target: Place) -> None:
    """Rename a node, and never replace another."""
    if not _rename_specially(source, target, exchanging=False):
        if _exists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        _rename(source, target)


def _rename(source: Place, target: Place) -> None:
    os.rename(source[1], target[1], src_dir_fd=source[0], dst_dir_fd=target[0])


def _exists(place: Place) -> bool:
    try:
        os.lstat(place[1], dir_fd=place[0])
    except FileNotFoundError:
        return False
    return True


def _rename_specially(source: Place, target: Place, *, exchanging: bool) -> bool:
    """False if the system or the file system cannot do that in one step."""
    import ctypes

    if (rename := _system_call()) is None:
        return False
    flag = 2 if exchanging else 1 if sys.platform == "linux" else 4
    sys.audit("os.rename", source[1], target[1], source[0], target[0])
    if rename(source[0], os.fsencode(source[1]), target[0], os.fsencode(target[1]), flag) == 0:
        return True
    if (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code))
    return False


@cache
def _system_call() -> Callable[..., int] | None:
    import ctypes

    name = "renameat2" if sys.platform == "linux" else "renameatx_np"
    return getattr(ctypes.CDLL(None, use_errno=True), name, None)
