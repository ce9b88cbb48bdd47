"""As much of macOS as can be played on Linux. It shows that Remit's own code takes a path that
could work there, and proves nothing about a Mac.

After `pretend`, Remit's modules find that they are on Darwin: Linux's own names are gone from
`os` and its kin, there is no /proc, and the C library has Apple's calls. Run as a program, this
file is `sandbox-exec`. It holds Remit's Python code to the profile, but not a program that is run.
It needs only the standard library.
"""

import builtins
import errno
import os
import re
import struct
import sys
import threading

LINUX_ONLY = re.compile(
    r"O_(PATH|TMPFILE|NOATIME|DIRECT)|\w+xattr|sched_[gs]etaffinity|pidfd_\w+|memfd_create|unshare"
    r"|setns|pipe2|eventfd|fdatasync|splice|copy_file_range|posix_f\w+|[gs]etres[ug]id|prlimit"
    r"|F_([GS]ET(LEASE|SIG|PIPE_SZ)|OFD_\w+|NOTIFY)|epoll|SOCK_(CLOEXEC|NONBLOCK)|SO_PEERCRED"
    r"|AF_NETLINK|MSG_(CMSG_CLOEXEC|FASTOPEN)|SIGRT\w+|sigtimedwait|sigwaitinfo|CLOCK_BOOTTIME"
)
_kernel = threading.local()
_checks = []


class _Darwin:
    """A module as Remit's code sees it."""

    def __init__(self, module, **changed):
        vars(self).update(changed, _module=module)

    def __getattr__(self, name):
        if LINUX_ONLY.fullmatch(name):
            raise AttributeError(f"module has no attribute '{name}' on macOS")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def pretend():
    real_import = builtins.__import__
    changes = {
        **dict.fromkeys(("select", "socket", "signal", "resource", "time"), lambda _: {}),
        **dict.fromkeys(("os", "posix"), lambda _: {"open": _open}),
        "sys": lambda _: {"platform": "darwin"},
        "fcntl": lambda module: {"fcntl": lambda *given: _fcntl(module, *given)},
        "ctypes": lambda module: {"CDLL": lambda *_, **options: _LibSystem(module, options)},
    }

    def importing(name, scope=None, *rest, **options):
        module = real_import(name, scope, *rest, **options)
        if name in changes and (scope or {}).get("__name__", "").startswith("remit."):
            return _Darwin(module, **changes[name](module))
        return module

    builtins.__import__ = importing
    sys.addaudithook(_audit)


def pretend_in_remit(sandbox_exec):
    """Also in the processes that Remit starts. `sandbox_exec` is a program that runs this file."""
    pretend()
    from remit.sandbox import profile
    from remit.sandbox.backends import choice

    choice.PROGRAMS["seatbelt"] = sandbox_exec
    load = f"g = dict(__name__=''); exec(open({__file__!r}).read(), g); g['pretend'](); "
    profile._START = load + profile._START


def _as_kernel(work, *arguments):
    before, _kernel.working = getattr(_kernel, "working", False), True
    try:
        return work(*arguments)
    finally:
        _kernel.working = before


def _open(path, flags, mode=0o777, *, dir_fd=None):
    if dir_fd is None:
        return os.open(path, flags, mode)
    folder = os.readlink(f"/proc/self/fd/{dir_fd}")
    _audit("open", (os.path.join(folder, os.fsdecode(path)), None, flags))
    return _as_kernel(lambda: os.open(path, flags, mode, dir_fd=dir_fd))


def _audit(event, given):
    if getattr(_kernel, "working", False):
        return
    if event in ("open", "os.listdir", "os.scandir") and isinstance(given[0], str):
        if given[0].startswith("/proc/"):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), given[0])
        writes = event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR)
        asked = "file-write-data" if writes else "file-read-data", given[0]
    elif event in ("os.truncate", "os.chmod") and isinstance(given[0], str):
        asked = "file-write-mode", given[0]
    elif event == "socket.connect":
        asked = "network-outbound", given[1]
    elif event == "os.kill":
        asked = "signal", None
    else:
        return
    for allows in _checks:
        if not _as_kernel(allows, *asked):
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), str(asked[1]))


def _fcntl(module, descriptor, command, argument=0):
    """Darwin's `struct flock` has its fields in another order."""
    if command != module.F_GETLK:
        return module.fcntl(descriptor, command, argument)
    start, length, pid, kind, whence = struct.unpack("qqihh", argument)
    asked = struct.pack("hhqqi4x", kind, whence, start, length, pid)
    kind, whence, *rest = struct.unpack("hhqqi4x", module.fcntl(descriptor, command, asked))
    return struct.pack("qqihh", *rest, kind, whence)


class _LibSystem:
    """The layouts are those of Apple's <sys/proc_info.h>."""

    def __init__(self, ctypes, options):
        self._c = ctypes.CDLL(None, **options)

    def fclonefileat(self, *_):
        return -1

    def renameatx_np(self, *given):
        return self._c.renameat2(*given[:4], {2: 2, 4: 1}[given[4]])

    def proc_listallpids(self, room, size):
        pids = [int(name) for name in _as_kernel(os.listdir, "/proc") if name.isdigit()]
        return _fill(room, struct.pack(f"{len(pids)}i", *pids)) // 4

    def proc_pidinfo(self, pid, flavor, argument, room, size):
        assert flavor == 1
        try:
            numbers = _as_kernel(os.listdir, f"/proc/{pid}/fd")
        except OSError:
            return 0
        return _fill(room, b"".join(struct.pack("iI", int(number), 1) for number in numbers))

    def proc_pidfdinfo(self, pid, descriptor, flavor, room, size):
        assert flavor == 1 and size >= 176
        try:
            link, file = (look(f"/proc/{pid}/fd/{descriptor}") for look in (os.lstat, os.stat))
        except OSError:
            return 0
        flags = 1 * bool(link.st_mode & 0o400) + 2 * bool(link.st_mode & 0o200)
        node = struct.pack("IHHQ", file.st_dev % 2**32, file.st_mode, 1, file.st_ino)
        return _fill(room, (struct.pack("I20x", flags) + node).ljust(176, b"\0"))


def _fill(room, data):
    if room is not None:
        data = data[: len(room)]
        room[: len(data)] = data
    return len(data)


# `(deny default)` leaves these allowed.
_OUTSIDE_THE_DEFAULT = ("process-info", "nvram", "iokit-get-properties", "file-map-executable")


class Rules:
    """A Seatbelt profile, from the options of `sandbox-exec`. The last matching rule decides."""

    def __init__(self, options):
        pairs = list(zip(options[::2], options[1::2], strict=True))
        self._parameters = dict(value.split("=", 1) for flag, value in pairs if flag == "-D")
        lists = [[]]
        for token in re.findall(r';.*|#?"[^"]*"|[()]|[^\s()]+', dict(pairs)["-p"]):
            if token == "(":
                lists.append([])
            elif token == ")":
                lists[-2].append(lists.pop())
            elif not token.startswith(";"):
                lists[-1].append(token.removeprefix("#").strip('"'))
        ((version, *self._rules),) = lists
        assert version == ["version", "1"]

    def allows(self, operation, target):
        if operation.startswith("file-"):
            target = os.path.realpath(target)
        for verb, *rest in reversed(self._rules):
            names = [each for each in rest if isinstance(each, str)]
            filters = [each for each in rest if isinstance(each, list)]
            covers = any(n == operation or _is_family(n, operation) for n in names)
            covers |= "default" in names and not operation.startswith(_OUTSIDE_THE_DEFAULT)
            if covers and (not filters or any(self._matches(f, target) for f in filters)):
                return verb == "allow"
        return True

    def _matches(self, test, target):
        kind, *values = test
        if kind == "require-all":
            return all(self._matches(each, target) for each in values)
        values = [self._parameters[v[1]] if isinstance(v, list) else v for v in values]
        if isinstance(target, tuple):
            host = {"127.0.0.1": "localhost", "::1": "localhost"}.get(target[0], target[0])
            return kind == "remote" and values[1] == f"{host}:{target[1]}"
        if kind in ("literal", "sysctl-name", "target"):
            return target in values
        if kind == "subpath":
            return f"{target}/".startswith(values[0].rstrip("/") + "/")
        if kind == "sysctl-name-prefix":
            return target.startswith(values[0])
        return kind == "regex" and bool(re.search(values[0], target))


def _is_family(name, operation):
    return name.endswith("*") and operation.startswith(name[:-1])


if __name__ == "__main__":
    options = next(n for n in range(1, len(sys.argv), 2) if not sys.argv[n].startswith("-"))
    rules, code = Rules(sys.argv[1:options]), sys.argv[sys.argv.index("-c", options) + 1]
    sys.argv = ["-c"]
    pretend()
    _checks.append(rules.allows)
    exec(code, {"__name__": "__main__"})
