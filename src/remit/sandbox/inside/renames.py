"""Letting commands rename folders on an overlay, which can rename only those that are new.

Before each rename of an older folder, this moves its content into a new one of the same name. It
runs inside the sandbox with the command's own rights, so it enforces nothing.
"""

import _thread
import errno
import posix

from remit.sandbox.backends import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# How the name of the new folder begins, until it holds all and takes the old one's name.
MOVING = ".remit-moving-"
# SECCOMP_IOCTL_NOTIF_RECV and _SEND, and the answer that lets the kernel perform the call.
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_GO_ON = bytes(12) + (1).to_bytes(4, "little")
_CWD, _EXCHANGE, _PATH_MAX = 0xFFFFFF9C, 2, 4096


def supervise(seccomp: int, program: bytes, names: dict[int, str]) -> _thread.LockType:
    """Stop each rename of this thread and its children. Release the lock to attend to them."""
    listeners: list[int] = []
    (may_start := _thread.allocate_lock()).acquire()
    # A filter binds the thread that installs it, so this one can rename without being stopped.
    _thread.start_new_thread(_attend, (may_start, listeners, names))
    listeners.append(linux.filter_calls(seccomp, program, supervised=True, repeatable=True))
    return may_start


def _attend(may_start: _thread.LockType, listeners: list[int], names: dict[int, str]) -> "NoReturn":
    may_start.acquire()
    import fcntl

    while True:
        notice = bytearray(80)
        try:
            fcntl.ioctl(listeners[0], _RECEIVE, notice)
            try:
                _prepare(memoryview(notice), names)
            finally:
                fcntl.ioctl(listeners[0], _SEND, bytes(notice[:8]) + _GO_ON)
        except (OSError, OverflowError, RecursionError):
            # The caller is gone, or the kernel will tell it what is wrong.
            continue


def _prepare(notice: memoryview, names: dict[int, str]) -> None:
    pid, call, given = notice.cast("I")[2], names[notice.cast("I")[4]], notice.cast("Q")[4:]
    first, second = ((_CWD, given[0]), (_CWD, given[1])) if call == "rename" else (given, given[2:])
    if not _is_folder(source := _path(pid, first[0], first[1])):
        return
    target = _path(pid, second[0], second[1])
    if posix.stat(target.rpartition(b"/")[0] or b"/").st_dev != posix.lstat(source).st_dev:
        return
    is_exchange = call == "renameat2" and given[4] & _EXCHANGE and _is_folder(target)
    for folder in (source, target) if is_exchange else (source,):
        spare = folder.rpartition(b"/")[0] + f"/{MOVING}{posix.urandom(4).hex()}".encode()
        _move(folder, spare)
        posix.rename(spare, folder)


def _path(pid: int, folder: int, address: int) -> bytes:
    """The direct path, since one such as `sub/../../pkg` stops working while `pkg` is moved."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        path = posix.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0].rstrip(b"/")
    if not path.startswith(b"/"):
        folder &= 0xFFFFFFFF
        path = b"/proc/%d/%s/%s" % (pid, b"cwd" if folder == _CWD else b"fd/%d" % folder, path)
    above, _, name = path.rpartition(b"/")
    if name in (b"", b".", b".."):
        raise OSError(errno.EINVAL, "the kernel refuses such a name")
    descriptor = posix.open(above + b"/", posix.O_PATH)
    try:
        return posix.readlink(b"/proc/self/fd/%d" % descriptor) + b"/" + name
    finally:
        posix.close(descriptor)


def _is_folder(path: bytes) -> bool:
    return posix.lstat(path).st_mode & 0o170000 == 0o040000


def _move(path: bytes, to: bytes) -> None:
    """Rename `path`, if need be entry by entry. After an error, all is where it was."""
    try:
        return posix.rename(path, to)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EACCES) or not _is_folder(path):
            raise
    status = posix.lstat(path)
    posix.mkdir(to, 0o700)
    try:
        posix.chmod(path, status.st_mode | 0o700)
        for name in posix.listdir(path):
            _move(b"%s/%s" % (path, name), b"%s/%s" % (to, name))
        posix.rmdir(path)
    except (OSError, RecursionError):
        for name in posix.listdir(to):
            _move(b"%s/%s" % (to, name), b"%s/%s" % (path, name))
        posix.rmdir(to)
        posix.chmod(path, status.st_mode)
        raise
    posix.chmod(to, status.st_mode)
    return posix.utime(to, ns=(status.st_atime_ns, status.st_mtime_ns))
