"""Letting commands rename folders on an overlay, which can rename only those that are new.

Before each rename of an older folder, this moves its content into a new one of the same name. It
runs inside the sandbox with the command's own rights, so it enforces nothing.
"""

import errno
import posix

# How the name of the new folder begins, until it holds all and takes the old one's name.
MOVING = ".remit-moving-"
_CWD, _EXCHANGE, _PATH_MAX = 0xFFFFFF9C, 2, 4096


def prepare(pid: int, call: str, given: list[int]) -> None:
    """Raises EBUSY if a process works in a folder that would be replaced, and so would lose it."""
    try:
        _prepare(pid, call, given)
    except (OSError, OverflowError, RecursionError) as error:
        # The kernel will tell the caller what else is wrong.
        if getattr(error, "errno", None) == errno.EBUSY:
            raise


def _prepare(pid: int, call: str, given: list[int]) -> None:
    first, second = ((_CWD, given[0]), (_CWD, given[1])) if call == "rename" else (given, given[2:])
    if not _is_folder(source := _path(pid, first[0], first[1])):
        return
    target = _path(pid, second[0], second[1])
    if posix.stat(target.rpartition(b"/")[0] or b"/").st_dev != posix.lstat(source).st_dev:
        return
    is_exchange = call == "renameat2" and given[4] & _EXCHANGE and _is_folder(target)
    for folder in (source, target) if is_exchange else (source,):
        spare = folder.rpartition(b"/")[0] + f"/{MOVING}{posix.urandom(4).hex()}".encode()
        _move(folder, spare, [])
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


def _current_folders() -> list[bytes]:
    found = []
    for pid in filter(bytes.isdigit, posix.listdir(b"/proc")):
        try:
            found.append(posix.readlink(b"/proc/%s/cwd" % pid))
        except OSError:
            continue
    return found


def _move(path: bytes, to: bytes, current: list[bytes]) -> None:
    """Rename `path`, if need be entry by entry. After an error, all is where it was.

    `current` is filled with the processes' current folders when they are first needed.
    """
    try:
        return posix.rename(path, to)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EACCES) or not _is_folder(path):
            raise
    current += [] if current else _current_folders()
    if path in current:
        raise OSError(errno.EBUSY, "a process works there")
    status = posix.lstat(path)
    posix.mkdir(to, 0o700)
    try:
        posix.chmod(path, status.st_mode | 0o700)
        for name in posix.listdir(path):
            _move(b"%s/%s" % (path, name), b"%s/%s" % (to, name), current)
        posix.rmdir(path)
    except (OSError, RecursionError):
        for name in posix.listdir(to):
            _move(b"%s/%s" % (to, name), b"%s/%s" % (path, name), current)
        posix.rmdir(to)
        posix.chmod(path, status.st_mode)
        raise
    posix.chmod(to, status.st_mode)
    return posix.utime(to, ns=(status.st_atime_ns, status.st_mtime_ns))
