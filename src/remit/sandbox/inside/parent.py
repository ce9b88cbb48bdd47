"""The process that stays above a command, inside the sandbox, to see what it leaves running.

On bubblewrap it is the sandbox's first process, which no command can kill.
"""

import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Sent to Remit if the command ended while processes that it started were still running.
LEFT_RUNNING = b"&"
# Such processes get this long to finish, as the writer of a process substitution does at once.
_GRACE_SECONDS = 0.1
_signal, _time = __import__("_signal"), __import__("time")


def stay_above(channel: int, order: "dict[str, Any]") -> None:
    """Return in a child. This process exits with that child's code."""
    attendant, waits_for_all = None, order.get("lasting") and not order.get("server")

    def on_interrupt(*_: object) -> None:
        # `git commit` dies at once, while its hook still puts back the files that it set aside.
        nonlocal waits_for_all
        waits_for_all = True

    _signal.signal(_signal.SIGINT, on_interrupt)
    if order.get("attend"):
        from remit.sandbox.inside.attendant import Attendant

        attendant = Attendant(*order["attend"])
    if sys.platform == "linux" and posix.getpid() != 1:
        from remit.sandbox.backends import linux

        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    # Where orphans are not adopted, they are known by a pipe that they still hold.
    watched, held = (None, None) if sys.platform == "linux" else posix.pipe()
    if (child := posix.fork()) == 0:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        if held is not None:
            posix.set_inheritable(held, True)
        if attendant:
            attendant.leave()
        return
    if held is not None:
        posix.close(held)
    if attendant:
        attendant.begin()
    posix.closerange(0, channel)
    while (ended := posix.wait())[0] != child:
        pass
    deadline = _time.monotonic() + _GRACE_SECONDS
    try:
        while waits_for_all or _time.monotonic() < deadline:
            if not _has_one_ended(watched, waiting=bool(waits_for_all)):
                _time.sleep(_GRACE_SECONDS / 20)
        posix.write(channel, LEFT_RUNNING)
    except OSError:
        pass  # No child is left.
    code = posix.waitstatus_to_exitcode(ended[1])
    posix._exit(code if code >= 0 else 128 - code)


def _has_one_ended(watched: int | None, *, waiting: bool) -> bool:
    """Raises ChildProcessError once none of the command's processes is left."""
    if watched is None:
        return bool(posix.waitpid(-1, 0 if waiting else posix.WNOHANG)[0])
    posix.set_blocking(watched, waiting)
    try:
        is_held = bool(posix.read(watched, 4096))
    except BlockingIOError:
        is_held = True
    if not is_held:
        raise ChildProcessError
    return False
