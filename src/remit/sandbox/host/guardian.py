"""The unconfined parent of one sandboxed process: it watches the bounds and leaves nothing behind.

It ends everything below it when the process exits, passes a bound, or Remit hangs up or dies.
When Remit sends a byte, it first does what Ctrl-C does in a terminal, and lets the process tidy up.
"""

import fcntl
import json
import math
import os
import pickle
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from remit.sandbox.backends import bubblewrap, landlock, seatbelt
from remit.sandbox.backends.supervisor import Supervisor
from remit.sandbox.host import descendants
from remit.sandbox.inside import worker
from remit.sandbox.profile import GUARDIAN_LINE, Bounds, Launch

# Each either confines the calling process, or replaces it with a confined worker.
_ENTER = {"bubblewrap": bubblewrap.enter, "landlock": landlock.enter, "seatbelt": seatbelt.enter}


def guard(control: int, streams: list[int], localhost: int | None = None) -> None:
    wake, wakener = os.pipe()
    os.set_blocking(wakener, False)
    signal.set_wakeup_fd(wakener, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    with open(control, "rb", closefd=False) as told:
        launch: Launch = pickle.load(told)
    descendants.adopt_orphans()
    line, their_line = socket.socketpair()
    streams.append(their_line.detach())
    child = os.fork()
    if child == 0:
        line.detach()
        shared = [localhost] if launch.mounts and localhost is not None else []
        _enter(launch, streams + shared)
    try:
        for stream in streams:
            os.close(stream)
        ending = _watch(child, control, wake, launch, _supervisor(line, launch, localhost))
    finally:
        descendants.end_all(child)
    os.write(control, json.dumps(ending).encode())


def _supervisor(line: socket.socket, launch: Launch, localhost: int | None) -> Supervisor | None:
    """The child sends a seccomp listener, or closes the line, before it runs anything."""
    _, listeners, _, _ = socket.recv_fds(line, 1, 1)
    return Supervisor(listeners[0], launch, localhost) if listeners else None


def _watch(
    child: int, control: int, wake: int, launch: Launch, supervisor: Supervisor | None
) -> tuple[int | None, str | None]:
    """The exit code, or the bound that was passed. Neither if it has to be killed."""
    events = select.poll()
    for descriptor in (control, wake, *([supervisor.listener] if supervisor else [])):
        events.register(descriptor, select.POLLIN)
    due, deadline = time.monotonic() + launch.pause, math.inf
    while True:
        ready = dict(events.poll(1000 * max(0, min(due, deadline) - time.monotonic())))
        if wake in ready:
            os.read(wake, 4096)
        if supervisor and ready.get(supervisor.listener, 0) & select.POLLIN:
            supervisor.answer()
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == child:
                code = os.waitstatus_to_exitcode(reaped[1])
                return (code if code >= 0 else 128 - code), None
        if time.monotonic() >= deadline or (control in ready and not os.read(control, 1)):
            return None, None
        if control in ready:
            deadline = time.monotonic() + launch.bounds.tidying
            with suppress(OSError):  # It has just ended.
                os.killpg(child, signal.SIGINT)
        if (now := time.monotonic()) >= due:
            if passed := _passed(child, launch.bounds):
                return None, passed
            # Looking takes at most a fifth of the time.
            due = now + max(launch.pause, 5 * (time.monotonic() - now))


def _passed(child: int, bounds: Bounds) -> str | None:
    processes, threads, memory = descendants.usage(child)
    if processes > bounds.processes:
        return f"the limit of {bounds.processes} processes"
    if threads > bounds.threads:
        return f"the limit of {bounds.threads} threads"
    if memory > bounds.memory:
        return f"the memory limit of {bounds.memory // 2**20} MB"
    return None


def _enter(launch: Launch, streams: list[int]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        _keep_only(streams)
        _limit(launch.bounds)
        if launch.backend is None:
            os.close(GUARDIAN_LINE)
            os.chdir(launch.profile.folder)
        else:
            _ENTER[launch.backend](launch)
        worker.work()
    except BaseException as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
    finally:
        os._exit(worker.CANNOT_START)


def _keep_only(streams: list[int]) -> None:
    """Make `streams` the descriptors from 0 on, and close every other."""
    clear = [fcntl.fcntl(stream, fcntl.F_DUPFD, len(streams)) for stream in streams]
    for number, stream in enumerate(clear):
        os.dup2(stream, number, inheritable=number != GUARDIAN_LINE)
    os.closerange(len(streams), 1024)


def _limit(bounds: Bounds) -> None:
    for which, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, bounds.file)):
        with suppress(ValueError):  # Already lower.
            resource.setrlimit(which, (most, most))
    if sys.platform == "linux":
        # Should memory run out between two looks, the kernel ends this process first.
        with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
