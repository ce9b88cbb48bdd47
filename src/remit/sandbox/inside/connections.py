"""Keeping commands on bubblewrap from the host's Unix sockets, where Landlock is too old for that.

A socket can be reached through a read-only mount. All that is mounted writable is the sandbox's
own, so a socket must lie there. This makes each connection itself, on a copy of the caller's
descriptor and with an address that it reads once, so neither can change after the check.
"""

import errno
import posix

from remit.sandbox.backends import linux

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_UNIX, _LONGEST, _LOW = b"\1\0", 128, 0xFFFFFFFF
_YAMA = "/proc/sys/kernel/yama/ptrace_scope"


def require_support() -> None:
    """Raise OSError unless this process will be able to copy its descendants' descriptors."""
    posix.close(_copy_of(posix.getpid(), 0))
    if posix.access(_YAMA, posix.R_OK):
        with open(_YAMA, "rb") as setting:
            if int(setting.read()) > 1:
                raise OSError(errno.EPERM, "Yama lets no process look into another")


def connect(thread: int, descriptor: int, pointer: int, size: int) -> None:
    if (size := size & _LOW) > _LONGEST:
        raise OSError(errno.EINVAL, "no address is that long")
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        address = posix.pread(memory.fileno(), size, pointer)
    with open(f"/proc/{thread}/status", "rb") as status:
        pid = int(status.read().partition(b"\nTgid:")[2].split()[0])
    opened = [_copy_of(pid, descriptor & _LOW)]
    try:
        # A name that begins with a zero byte is no file, and belongs to the private network.
        if address.startswith(_UNIX) and (path := address[2:].partition(b"\0")[0]):
            if path.startswith(b"/proc/self/"):
                path = path.replace(b"self", b"%d" % pid, 1)
            start = b"" if path.startswith(b"/") else b"/proc/%d/cwd/" % thread
            opened.append(posix.open(start + path, posix.O_PATH))
            if posix.fstatvfs(opened[1]).f_flag & posix.ST_RDONLY:
                raise OSError(errno.EACCES, "it is the host's")
            address = _UNIX + b"/proc/self/fd/%d" % opened[1]
        linux.call("connect", opened[0], address, len(address))
    finally:
        for each in opened:
            posix.close(each)


def _copy_of(pid: int, descriptor: int) -> int:
    process = linux.call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return linux.call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        posix.close(process)
