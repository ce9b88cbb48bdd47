"""Seccomp programs: the system calls that would lead around a backend's other limits."""

import errno
import os
import struct
from collections.abc import Iterable

from remit.sandbox.backends.linux import PR_SET_DUMPABLE

# The AUDIT_ARCH value of each machine, and its column in CALLS.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
# Numbers on x86-64 and arm64. None: that machine has no such call.
CALLS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198), "socketpair": (53, 199), "ioctl": (16, 29), "fcntl": (72, 25),
    "clone": (56, 220), "clone3": (435, 435), "unshare": (272, 97), "setns": (308, 268),
    "mount": (165, 40), "umount2": (166, 39), "pivot_root": (155, 41), "seccomp": (317, 277),
    "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282),
    "syslog": (103, 116), "open_by_handle_at": (304, 265), "io_uring_setup": (425, 425),
    "keyctl": (250, 219), "add_key": (248, 217), "request_key": (249, 218),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261), "setpriority": (141, 140), "ioprio_set": (251, 30),
    "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119),
    "sched_setparam": (142, 118), "sched_setattr": (314, 274),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "open": (2, None), "openat": (257, 56), "link": (86, None), "linkat": (265, 37),
    "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "bind": (49, 200), "connect": (42, 203), "setsockopt": (54, 208),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "prctl": (157, 167),
}  # fmt: skip
# Calls added after this one (setxattrat, file_setattr, ...) look absent, as on an older kernel.
NEWEST = 462

METADATA = (
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat"),
    *("chown", "fchown", "lchown", "fchownat"),
)
_NEVER = (
    *("unshare", "setns", "mount", "umount2", "pivot_root", "bpf", "perf_event_open", "syslog"),
    *("userfaultfd", "open_by_handle_at", "io_uring_setup", "keyctl", "add_key", "request_key"),
)
_SHARED_MEMORY = (
    *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl"),
    *("semget", "semop", "semtimedop", "semctl", "mq_open", "mq_unlink"),
)
_ON_ANY_PROCESS = (
    *("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"),
)
_SIGNALS = ("tkill", "tgkill", "pidfd_send_signal", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
_RENAMES = ("rename", "renameat", "renameat2")
_XATTRS = ("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr")

_ALLOW, _NOTIFY, _KILL, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x00050000
_DENY = _ERRNO | errno.EPERM
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_WHOLE = 0xFFFFFFFF
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _NEW_USER_NAMESPACE = 1, 5, 0x10000000
_TCP, _FAST_OPEN_OPTION, _FAST_OPEN_FLAG = 6, 30, 0x20000000
_TERMINAL_INPUT = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
# FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION, ENABLE_VERITY and SET_ENCRYPTION_POLICY.
_FILE_FLAGS = (0x40086602, 0x401C5820, 0x40087602, 0x40806685, 0x800C6613)
_SIGNAL_OWNER_IOCTLS, _SIGNAL_OWNER_FCNTLS = (0x8901, 0x8902), (8, 15)
_TERMINAL_PEER, _CWD = 0x5441, 0xFFFFFF9C  # TIOCGPTPEER, AT_FDCWD
# O_RDWR, and the flags of which the C library sets one to open shared memory or a terminal:
# O_EXCL, O_NOCTTY, and O_NOFOLLOW, which differs by machine.
_READ_WRITE, _TELLING_FLAGS = 2, {"x86_64": 0o400600, "aarch64": 0o100600}

Rules = dict[str, bytes]


def for_namespaces(machine: str, *, metadata: bool = True) -> bytes:
    """Namespaces make IP and Unix sockets private, but not other families, such as vsock."""
    rules = _common()
    rules["socket"] = _only(0, (_UNIX, _INET, _INET6, _NETLINK))
    if not metadata:
        rules |= _always((*METADATA, "utime", "utimes", "futimesat"), _DENY)
    return _program(rules, machine)


def for_landlock(
    machine: str,
    *,
    signals: bool,
    supervised: bool,
    sockets: bool = False,
    devices: bool = False,
    tcp: bool = False,
) -> bytes:
    """Closes what Landlock leaves open.

    `signals` and `sockets` say that Landlock keeps signals, and Unix sockets, inside the sandbox.
    With `devices`, the supervisor also provides shared memory and pseudo-terminals, and with `tcp`,
    sockets on a loopback of the delegation's own.
    """
    rules = _common()
    refuse, allow, notify = (_step(_RETURN, a) for a in (_ERRNO | errno.EACCES, _ALLOW, _NOTIFY))
    rules["socket"] = _choice(0, (_UNIX,), _WHOLE, refuse, allow) if sockets else refuse
    if supervised and tcp:
        rules["socket"] = _choice(0, (_INET, _INET6, _NETLINK), _WHOLE, rules["socket"], notify)
        rules |= _always(("bind", "connect"), _NOTIFY)
        # TCP Fast Open connects on a write, which is not supervised.
        unknown = _step(_RETURN, _ERRNO | errno.EOPNOTSUPP)
        for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            rules[call] = _choice(flags, (0,), _FAST_OPEN_FLAG, unknown, allow)
        option = _choice(2, (_FAST_OPEN_OPTION,), _WHOLE, allow, unknown)
        rules["setsockopt"] = _choice(1, (_TCP,), _WHOLE, allow, option)
    # A datagram pair could still send to any address.
    kinds = allow if sockets else _only(1, (_STREAM, _SEQPACKET), mask=0xF)
    rules["socketpair"] = _only(0, (_UNIX,), then=kinds)
    rules |= _always((*_SHARED_MEMORY, "utime", "utimes", "futimesat"), _DENY)
    rules |= _always(METADATA, _NOTIFY if supervised else _DENY)
    rules |= dict.fromkeys(_ON_ANY_PROCESS, _only(0, (0,)))
    rules["setpriority"] = _only(0, (0,), then=_only(1, (0,)))
    rules["ioprio_set"] = _only(0, (1,), then=_only(1, (0,)))
    requests = _TERMINAL_INPUT + _FILE_FLAGS + (() if signals else _SIGNAL_OWNER_IOCTLS)
    rules["ioctl"] = _except(1, requests)
    if supervised and devices:
        rules["ioctl"] = _choice(1, (_TERMINAL_PEER,), _WHOLE, rules["ioctl"], notify)
        for call, flags in (("open", 1), ("openat", 2)):
            telling = _choice(flags, (0,), _TELLING_FLAGS[machine], notify, allow)
            rules[call] = _choice(flags, (_READ_WRITE,), 3, allow, telling)
        rules |= _always(("link", "unlink"), _NOTIFY)
        rules |= dict.fromkeys(("linkat", "unlinkat"), _choice(0, (_CWD,), _WHOLE, allow, notify))
    if not signals:
        rules |= _always(_SIGNALS, _DENY)
        rules["kill"] = _only(0, (0,))
        rules["fcntl"] = _except(1, _SIGNAL_OWNER_FCNTLS)
    return _program(rules, machine)


def for_attendant(
    *, renames: bool, connections: bool, machine: str = os.uname().machine
) -> tuple[int | None, bytes, dict[object, str], bytes]:
    """The arguments of `inside.attendant.Attendant`."""
    calls = [*(_RENAMES if renames else ()), *(["connect"] if connections else ())]
    rules, closed = _always(calls, _NOTIFY), b""
    if connections:
        # A datagram socket can send to any address without connecting.
        streams = _only(1, (_STREAM, _SEQPACKET), mask=0xF)
        streams = _choice(0, (_UNIX,), _WHOLE, _step(_RETURN, _ALLOW), streams)
        rules |= {"socket": streams, "socketpair": streams}
        # A program that let nobody look into it could connect to nothing, not even by TCP.
        ignored = _choice(1, (0,), _WHOLE, _step(_RETURN, _ALLOW), _step(_RETURN, _ERRNO))
        rules["prctl"] = _choice(0, (PR_SET_DUMPABLE,), _WHOLE, _step(_RETURN, _ALLOW), ignored)
        closed = _program({"socket": _except(0, (_UNIX,)), "socketpair": streams}, machine)
    names: dict[object, str] = {number(call, machine): call for call in calls}
    return number("seccomp", machine), _program(rules, machine), names, closed


def number(call: str, machine: str = os.uname().machine) -> int | None:
    return CALLS[call][MACHINES[machine][1]]


def _common() -> Rules:
    return {
        **_always(_NEVER, _DENY),
        # Attributes are never judged, and on a mirror's folders they would reach its next user.
        **_always(_XATTRS, _ERRNO | errno.ENOTSUP),
        # The flags of clone3 lie in memory, which seccomp cannot read. Callers fall back to clone.
        **_always(("clone3",), _ERRNO | errno.ENOSYS),
        "clone": _only(0, (0,), mask=_NEW_USER_NAMESPACE),
        "ioctl": _except(1, _TERMINAL_INPUT),
    }


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("<HBBI", code, if_true, if_false, value)


def _always(calls: Iterable[str], action: int) -> Rules:
    return dict.fromkeys(calls, _step(_RETURN, action))


def _choice(argument: int, values: tuple[int, ...], mask: int, no: bytes, yes: bytes) -> bytes:
    """Tests the low half of an argument, which is all that the kernel reads of an int."""
    code = _step(_LOAD, 16 + 8 * argument) + _step(_AND, mask)
    for left, value in zip(range(len(values) - 1, -1, -1), values, strict=True):
        code += _step(_IF_EQUAL, value, if_true=left + len(no) // 8)
    return code + no + yes


def _only(
    argument: int, values: tuple[int, ...], *, mask: int = _WHOLE, then: bytes = b""
) -> bytes:
    return _choice(argument, values, mask, _step(_RETURN, _DENY), then or _step(_RETURN, _ALLOW))


def _except(argument: int, values: tuple[int, ...]) -> bytes:
    return _choice(argument, values, _WHOLE, _step(_RETURN, _ALLOW), _step(_RETURN, _DENY))


def _program(rules: Rules, machine: str) -> bytes:
    code = _step(_LOAD, 4) + _step(_IF_EQUAL, MACHINES[machine][0], if_true=1)
    code += _step(_RETURN, _KILL)
    # This also shuts out x32, whose numbers have a high bit set.
    code += _step(_LOAD, 0) + _step(_IF_ABOVE, NEWEST, if_false=1)
    code += _step(_RETURN, _ERRNO | errno.ENOSYS)
    for call, body in rules.items():
        if (known := number(call, machine)) is not None:
            code += _step(_IF_EQUAL, known, if_false=len(body) // 8) + body
    return code + _step(_RETURN, _ALLOW)
