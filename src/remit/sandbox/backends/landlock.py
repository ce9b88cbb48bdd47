"""The Landlock backend. It confines a fork of the launcher in place, so it needs no program."""

import os
import socket
import stat
import sys

from remit.fs.folders import pin
from remit.sandbox.backends import linux, seccomp
from remit.sandbox.profile import GUARDIAN_LINE, Launch, Profile

# Before version 3, a file that may only be read can still be truncated.
OLDEST_ABI, IOCTL_ABI, SCOPES_ABI = 3, 5, 6
_SCOPES = 0b11  # Abstract sockets and signals.
_TCP = 0b11  # Binding and connecting, which only the supervisor may do.
_READ = linux.EXECUTE | linux.READ_FILE | linux.READ_DIR
_CHANGE = linux.WRITE_FILE | linux.TRUNCATE
_CREATE = linux.MAKE_DIR | linux.MAKE_REG | linux.MAKE_FIFO | linux.MAKE_SYM | linux.MAKE_SOCK
_MOVE = linux.REFER | linux.REMOVE_DIR | linux.REMOVE_FILE
_RIGHTS = {"read": _READ, "write": _READ | _CHANGE | _CREATE | _MOVE}
_FOR_FILES = linux.EXECUTE | linux.READ_FILE | _CHANGE | linux.IOCTL_DEV
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The first makes a pseudo-terminal. A sandbox has its own session, so the second is one of those.
_TERMINALS = ("/dev/ptmx", "/dev/tty")
# Not all of /proc, which shows the command line of every process.
_FACTS = (
    *(f"/proc/{name}" for name in ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version")),
    "/sys/devices/system/cpu",
)


def obstacle() -> tuple[str, str] | None:
    """What keeps this backend from working here, and the fix."""
    if sys.platform != "linux" or os.uname().machine not in seccomp.MACHINES:
        return "it needs Linux on x86-64 or arm64", ""
    abi = linux.landlock_abi()
    if abi == 0:
        return "the kernel has no Landlock", "add landlock to lsm= on the kernel's command line"
    if abi < OLDEST_ABI:
        return f"Landlock version {abi} cannot stop truncation", "use Linux 6.2 or later"
    return None


def refusal(profile: Profile) -> str | None:
    return None


def enter(launch: Launch) -> None:
    profile = launch.profile
    abi = min(linux.landlock_abi(), launch.newest_abi)
    # With RESOLVE_UNIX allowed nowhere, a process reaches only the sockets made in its sandbox.
    sockets = abi >= linux.SOCKETS_ABI
    last = (
        linux.RESOLVE_UNIX if sockets else linux.IOCTL_DEV if abi >= IOCTL_ABI else linux.TRUNCATE
    )
    scopes, tcp = _SCOPES if abi >= SCOPES_ABI else 0, _TCP if abi >= linux.TCP_ABI else 0
    rules = linux.Ruleset(2 * last - 1, scopes, tcp)
    for node in profile.nodes():
        if node.access != "none" and node.link is None:
            # Rights hold for all that is below a folder, so a split one can only be listed.
            rights = _RIGHTS[node.access] if node.children is None else linux.READ_DIR
            _allow(rules, node.path, rights)
    for path in _DEVICES:
        _allow(rules, path, linux.READ_FILE | _CHANGE)
    for path in () if profile.trusted else _TERMINALS:
        _allow(rules, os.path.realpath(path), linux.READ_FILE | _CHANGE | linux.IOCTL_DEV)
    for path in _FACTS:
        _allow(rules, path, linux.READ_FILE | linux.READ_DIR)
    os.chdir(profile.folder)
    linux.drop_capabilities()
    rules.enforce()
    _filter_calls(profile, signals=abi >= SCOPES_ABI, sockets=sockets)


def _allow(rules: linux.Ruleset, path: str, rights: int) -> None:
    if (handle := pin(path)) is None:
        return
    if not stat.S_ISDIR(os.fstat(handle).st_mode):
        rights &= _FOR_FILES
    if rights:
        rules.allow(handle, rights)
    else:
        os.close(handle)


def _filter_calls(profile: Profile, **features: bool) -> None:
    features |= {"devices": not profile.trusted, "tcp": bool(profile.loopback)}

    def install(supervised: bool) -> int:
        program = seccomp.for_landlock(os.uname().machine, supervised=supervised, **features)
        return linux.filter_calls(seccomp.number("seccomp") or 0, program, supervised=supervised)

    with socket.socket(fileno=GUARDIAN_LINE) as line:
        try:
            listener = install(True)
        except OSError:
            # A process can have one supervisor, and some containers are it already.
            if profile.loopback and profile.loopback.doors:
                raise OSError(
                    "on Landlock, sandbox.network needs a seccomp supervisor, and this container "
                    "has one already; allow user namespaces in it, for bubblewrap"
                ) from None
            install(False)
            return
        socket.send_fds(line, [b"+"], [listener])
        os.close(listener)
