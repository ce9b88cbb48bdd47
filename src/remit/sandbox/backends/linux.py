"""The Linux calls that Python's standard library lacks.

A command on bubblewrap pays for this import, so it takes only the cores of `ctypes` and `os`.
"""

import _ctypes
import posix

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 36, 38

# Landlock's rights on files, from <linux/landlock.h>.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << n for n in range(6))
MAKE_CHAR, MAKE_DIR, MAKE_REG, MAKE_SOCK, MAKE_FIFO, MAKE_BLOCK = (1 << n for n in range(6, 12))
MAKE_SYM, REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = (1 << n for n in range(12, 17))
TCP_ABI, SOCKETS_ABI = 4, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
# With the last, no signal interrupts a call once the supervisor has begun on it.
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32


class _Int(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "i"


class _Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _Address(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Int


class _Library:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library, and raise OSError if it fails."""
    words = [_Long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _Function((name, _Library))(*words)  # type: ignore[arg-type]
    if result < 0:
        raise OSError(_ctypes.get_errno(), f"{name}: {posix.strerror(_ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def _words(*values: int, size: int = 8) -> bytes:
    return b"".join(value.to_bytes(size, "little") for value in values)


def drop_capabilities() -> None:
    """Root keeps its user id, and loses every power that comes with it, also across exec."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    version_3 = 0x20080522
    call("capset", _words(version_3, 0, size=4), bytes(24))


def filter_calls(
    seccomp: int, program: bytes, *, supervised: bool, repeatable: bool = False
) -> int:
    """Bind this process, and all that it starts, by a program for the system call `seccomp`.

    With `supervised`, the result is the descriptor on which the supervisor hears of calls. If its
    work is `repeatable`, a signal may interrupt the call, which needs no Linux 5.19.
    """
    described = _words(len(program) // 8) + bytes(_Address(program))
    flags = _NEW_LISTENER | (0 if repeatable else _WAIT_KILLABLE) if supervised else 0
    return call("syscall", seccomp, _SET_FILTER, flags, described)


def landlock_abi() -> int:
    """The version of Landlock that the kernel offers, or 0."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


class Ruleset:
    """Landlock rules. Each of the `handled` rights is denied wherever it is not allowed."""

    def __init__(self, handled: int, scopes: int = 0, tcp: int = 0) -> None:
        attributes = _words(handled, tcp, scopes)
        self._handled = handled
        self._rules = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)

    def allow(self, handle: int, rights: int) -> None:
        """Allow `rights` on and below what `handle` refers to, and close it."""
        rule = _words(rights & self._handled) + _words(handle, size=4)
        call("syscall", _ADD_RULE, self._rules, 1, rule, 0)
        posix.close(handle)

    def enforce(self) -> None:
        call("syscall", _RESTRICT_SELF, self._rules, 0)
        posix.close(self._rules)


def confine_sockets(private: list[str]) -> None:
    """Let only the Unix sockets below `private` be reached. A read-only mount does not do that."""
    rules = Ruleset(RESOLVE_UNIX | REFER)
    rules.allow(posix.open("/", posix.O_PATH), REFER)
    for folder in private:
        rules.allow(posix.open(folder, posix.O_PATH), RESOLVE_UNIX)
    rules.enforce()
