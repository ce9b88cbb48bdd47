"""Answers the system calls that seccomp hands to the guardian of a process under Landlock."""

import _thread
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from remit.sandbox.backends import seccomp
from remit.sandbox.backends.supervised import metadata, shared_memory, terminals
from remit.sandbox.backends.supervised.call import NotOursError, Opened, SystemCall
from remit.sandbox.backends.supervised.sockets import Sockets
from remit.sandbox.profile import Launch

# SECCOMP_IOCTL_NOTIF_RECV, _SEND and _ADDFD, and the structures that they carry.
_RECEIVE, _SEND, _GIVE = 0xC0502100, 0xC0182101, 0x40182103
_NOTICE, _ANSWER, _GIFT = map(struct.Struct, ("<QIIiIQ6Q", "<QqiI", "<QIIII"))
_LEFT_TO_THE_KERNEL, _GIVE_AS_RESULT = 1, 2
# What each argument of each call is.
_ARGUMENTS = {
    "chmod": "path mode",
    "fchmod": "fd mode",
    "fchmodat": "fd path mode",
    "fchmodat2": "fd path mode flags",
    "utimensat": "fd path times flags",
    "chown": "path user group",
    "lchown": "path user group",
    "fchown": "fd user group",
    "fchownat": "fd path user group flags",
    "open": "path opening",
    "openat": "fd path opening",
    "link": "path target",
    "linkat": "fd path folder target",
    "unlink": "path",
    "unlinkat": "fd path",
    "ioctl": "fd request opening",
    "socket": "family opening protocol",
    "bind": "fd address size",
    "connect": "fd address size",
}
# A descriptor to give, work that is left to do, or plain success.
_Outcome = Opened | Callable[[], None] | None


class Supervisor:
    """`localhost` is the descriptor of the process's `Localhost`, if it has one."""

    def __init__(self, listener: int, launch: Launch, localhost: int | None) -> None:
        self.listener, profile = listener, launch.profile
        whole = (n for n in profile.nodes() if n.access == "write" and n.children is None)
        self._writable = [node.path for node in whole]
        self._names = {seccomp.number(name): name for name in _ARGUMENTS}
        self._shared_memory = shared_memory.SharedMemory()
        if profile.loopback and localhost is not None:
            self._sockets = Sockets(profile.loopback, localhost, unix=launch.confines_sockets)

    def answer(self) -> None:
        notice = bytearray(_NOTICE.size)
        # This fails if the caller has been killed meanwhile.
        with suppress(OSError):
            fcntl.ioctl(self.listener, _RECEIVE, notice)
            ticket, pid, _, number, _, _, *values = _NOTICE.unpack(notice)
            name = self._names[number]
            given = dict(zip(_ARGUMENTS[name].split(), values, strict=False))
            call = SystemCall(self.listener, ticket, pid, name, given)
            self._answer_with(call, lambda: self._perform(call))

    def _answer_with(self, call: SystemCall, work: Callable[[], _Outcome]) -> None:
        failure = flags = 0
        try:
            outcome = work()
            if isinstance(outcome, Opened):
                return self._give(call, outcome)
            if outcome:
                # The guardian must go on watching the bounds while this blocks.
                _thread.start_new_thread(self._answer_with, (call, outcome))
                return None
        except NotOursError:
            flags = _LEFT_TO_THE_KERNEL
        except (OSError, OverflowError, ValueError, RuntimeError) as error:
            failure = getattr(error, "errno", None) or errno.EFAULT
        with suppress(OSError):
            fcntl.ioctl(self.listener, _SEND, _ANSWER.pack(call.ticket, 0, -failure, flags))
        return None

    def _perform(self, call: SystemCall) -> _Outcome:
        if call.name == "socket":
            return self._sockets.make(call)
        if call.name == "connect":
            return self._sockets.connect(call)
        if call.name == "bind":
            self._sockets.bind(call)
            return None
        if call.name in seccomp.METADATA:
            metadata.change(call, self._writable)
            return None
        if call.name == "ioctl":
            return terminals.open_peer(call)
        try:
            path = call.text("path")
        except (OSError, OverflowError):
            raise NotOursError from None
        if path.startswith(shared_memory.FOLDER):
            return self._shared_memory.answer(call, path)
        if "opening" in call.given and (terminal := terminals.PATH.fullmatch(path)):
            return terminals.open_own(call, terminal[1])
        raise NotOursError

    def _give(self, call: SystemCall, opened: Opened) -> None:
        closing = call.given["opening"] & os.O_CLOEXEC
        gift = _GIFT.pack(call.ticket, _GIVE_AS_RESULT, opened.descriptor, 0, closing)
        try:
            fcntl.ioctl(self.listener, _GIVE, gift)
        finally:
            os.close(opened.descriptor)
