"""Who holds a run, and whether they still do."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from remit.journal.runs import RunEntry


def _machine() -> str:
    """Process ids are comparable only within one boot and one pid namespace."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def this_process() -> str:
    return f"{os.getpid()} {_machine()}"


def is_held(entry: RunEntry) -> bool:
    return still_holds(entry.holder, entry.expires)


def still_holds(holder: str | None, expires: float | None) -> bool:
    """A lease ends when it expires, or at once when its holder is known to be dead."""
    if holder is None or (expires or 0) < time.time():
        return False
    pid, _, machine = holder.partition(" ")
    return machine != _machine() or _is_alive(int(pid))


def shown_status(entry: RunEntry) -> str:
    """The run's status, or `interrupted` when whoever ran it is gone."""
    return "interrupted" if entry.status == "running" and not is_held(entry) else entry.status


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1] != "Z"
    return True
