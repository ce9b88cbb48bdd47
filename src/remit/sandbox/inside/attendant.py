"""The thread of a bubblewrap sandbox's first process that answers the calls which seccomp stops.

A process can have only one supervisor, so renames and connections share this one.
"""

import _thread
import errno
import posix

from remit.sandbox.backends import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# SECCOMP_IOCTL_NOTIF_RECV and _SEND, and the flag that lets the kernel perform the call.
_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1


class Attendant:
    """It stops the calls in `names`, for this thread and its children, by a seccomp `program`.

    If `connect` is one of them and cannot be attended to, the program `closed` is used instead.
    """

    def __init__(self, seccomp: int, program: bytes, names: dict[int, str], closed: bytes) -> None:
        self._names, self._listener = names, -1
        self._may_start = _thread.allocate_lock()
        self._may_start.acquire()
        # A filter binds the thread that installs it, so this one's own calls are not stopped.
        _thread.start_new_thread(self._attend, ())
        # Commands must not reach into this process, or they could answer their own calls.
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
        try:
            if closed:
                from remit.sandbox.inside.connections import require_support

                require_support()
            self._listener = _listen(seccomp, program)
        except OSError:
            if "renameat" in names.values():
                raise
            linux.filter_calls(seccomp, closed, supervised=False)

    def begin(self) -> None:
        """Call this in the parent, after the fork."""
        if self._listener >= 0:
            self._may_start.release()

    def leave(self) -> None:
        """Call this in the child, before it runs anything of a command's."""
        if self._listener >= 0:
            posix.close(self._listener)
        linux.prctl(linux.PR_SET_DUMPABLE, 1)

    def _attend(self) -> "NoReturn":
        self._may_start.acquire()
        import fcntl

        while True:
            try:
                fcntl.ioctl(self._listener, _RECEIVE, notice := bytearray(80))
            except OSError:
                continue  # The caller is gone.
            ticket, fields = bytes(notice[:8]), memoryview(notice)
            pid, name = fields.cast("I")[2], self._names[fields.cast("I")[4]]
            call = ticket, pid, name, fields.cast("Q")[4:].tolist()
            if name != "connect":
                self._answer(*call)
                continue
            try:
                # A connection can take long, and must not hold up the others.
                _thread.start_new_thread(self._answer, call)
            except RuntimeError:
                self._send(ticket, errno.EAGAIN, 0)

    def _answer(self, ticket: bytes, pid: int, name: str, given: list[int]) -> None:
        try:
            if name == "connect":
                from remit.sandbox.inside.connections import connect

                connect(pid, *given[:3])
            else:
                from remit.sandbox.inside.renames import prepare

                prepare(pid, name, given)
        except (OSError, OverflowError, ValueError) as error:
            self._send(ticket, getattr(error, "errno", None) or errno.EFAULT, 0)
        else:
            self._send(ticket, 0, 0 if name == "connect" else _GO_ON)

    def _send(self, ticket: bytes, failure: int, flags: int) -> None:
        import fcntl

        result = (-failure).to_bytes(4, "little", signed=True) + flags.to_bytes(4, "little")
        try:
            fcntl.ioctl(self._listener, _SEND, ticket + bytes(8) + result)
        except OSError:
            return  # The caller is gone.


def _listen(seccomp: int, program: bytes) -> int:
    """Before Linux 5.19, a signal can interrupt a call that is being answered."""
    try:
        return linux.filter_calls(seccomp, program, supervised=True)
    except OSError:
        return linux.filter_calls(seccomp, program, supervised=True, repeatable=True)
