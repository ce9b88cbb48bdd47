"""Changes of mode, time and owner.

The guardian opens the file once, checks that it lies where the profile allows writing, and makes
the change through the open handle, so there is no race.
"""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack

from remit.policy.patterns import below
from remit.sandbox.backends import linux
from remit.sandbox.backends.supervised.call import CWD, SystemCall

_NO_FOLLOW, _UNCHANGED = 0x100, 0xFFFFFFFF


def change(call: SystemCall, writable: Sequence[str]) -> None:
    given = call.given
    times = call.peek("times", 32).ljust(32, b"\xff") if given.get("times") else None
    with ExitStack() as opened:
        handle = _target(call, opened)
        call.confirm()
        name, status = f"/proc/self/fd/{handle}", os.fstat(handle)
        path = os.readlink(name)
        inside = any(below(path, folder) is not None for folder in writable)
        # The guardian may be root, and must not lend its powers.
        if not inside or status.st_uid != os.getuid():
            raise OSError(errno.EPERM, path)
        if "mode" in given:
            is_folder = stat.S_ISDIR(status.st_mode)
            if given["mode"] & (stat.S_ISUID | stat.S_ISGID) and not is_folder:
                raise OSError(errno.EPERM, path)
            os.chmod(name, given["mode"] & (0o3777 if is_folder else 0o777))
        elif "times" in given:
            linux.call("utimensat", CWD, name.encode(), times, 0)
        elif not (_same(given["user"], status.st_uid) and _same(given["group"], status.st_gid)):
            raise OSError(errno.EPERM, path)


def _same(wanted: int, present: int) -> bool:
    return wanted & _UNCHANGED in (_UNCHANGED, present)


def _target(call: SystemCall, opened: ExitStack) -> int:
    descriptor, path = call.descriptor(), call.text("path")
    start = "cwd" if descriptor == CWD or path.startswith(b"/") else f"fd/{descriptor}"
    handle = os.open(f"/proc/{call.pid}/{start}", os.O_PATH)
    opened.callback(os.close, handle)
    if path.startswith(b"/proc/self/fd/"):
        path = path.replace(b"self", b"%d" % call.pid, 1)
    if path:
        follow = call.name != "lchown" and not call.given.get("flags", 0) & _NO_FOLLOW
        handle = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW), dir_fd=handle)
        opened.callback(os.close, handle)
    return handle
