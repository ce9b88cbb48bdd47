"""The Seatbelt backend, for macOS."""

import os
import sys
from collections.abc import Iterable

from remit.sandbox.profile import Launch, Profile, python_running

MOST_PATHS = 1000
_BASE = """(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
; The default leaves these open. The first shows other processes' variables, and so their keys.
(deny process-info* nvram*)
(allow process-info* (target self) (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.version" "kern.maxfilesperproc")
  (sysctl-name "kern.usrstack64" "kern.secure_kernel" "sysctl.proc_cputype" "vm.loadavg")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "net.routetable."))
; Other programs' preferences can hold keys.
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication" "com.apple.dt.Xcode"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow ipc-posix-sem)
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
(deny system-fcntl (fcntl-command 80 110))"""
_OPERATIONS = {"read": "file-read*", "write": "file-read* file-write*"}


def obstacle() -> tuple[str, str] | None:
    """What keeps this backend from working here, and the fix."""
    return None if sys.platform == "darwin" else ("it needs macOS", "")


def refusal(profile: Profile) -> str | None:
    if (count := len(_grants(profile))) > MOST_PATHS:
        return f"the grant needs {count:,} rules, and the limit is {MOST_PATHS:,}"
    return None


def arguments(profile: Profile) -> list[str]:
    """The options of sandbox-exec. Paths go in as parameters, so no name can become a rule."""
    grants = _grants(profile)
    rules = (f'({verb} ({kind} (param "P{n}")))' for n, (verb, kind, _) in enumerate(grants))
    values = (word for n, (*_, path) in enumerate(grants) for word in ("-D", f"P{n}={path}"))
    return ["-p", "\n".join([_BASE, *_network(profile), *rules]), *values]


def _network(profile: Profile) -> list[str]:
    """The host's localhost is the only one, so a process may not listen, and connects to doors."""
    ports = [port for _, port in profile.loopback.doors] if profile.loopback else []
    return [f'(allow network-outbound (remote tcp "localhost:{port:d}"))' for port in ports]


def _grants(profile: Profile) -> list[tuple[str, str, str]]:
    """The last rule that matches decides, so a path comes after every folder that holds it."""
    grants = []
    for node in profile.nodes():
        if node.access != "none" and node.link is None:
            access, kind = (
                (node.access, "subpath") if node.children is None else ("read", "literal")
            )
            grants.append((f"allow {_OPERATIONS[access]}", kind, node.path))
    ways = _ways_to(path for *_, path in grants) if profile.trusted else []
    grants += [("deny file-read* file-write*", "subpath", path) for path in profile.unseen]
    grants.sort(key=lambda grant: grant[2].rstrip("/").count("/"))
    return grants + [("allow file-read-data", "literal", folder) for folder in ways]


def _ways_to(paths: Iterable[str]) -> list[str]:
    """The file tools open each folder on the way to a file, and here that takes the right to list
    it. Only Remit's own code gets that right, and the gate judges what it shows."""
    ways = set()
    for path in paths:
        while (path := os.path.dirname(path)) != "/":
            ways.add(path)
    return sorted(ways)


def enter(launch: Launch) -> None:
    os.chdir(launch.profile.folder)
    argv = [launch.program, *arguments(launch.profile), *python_running("inside.worker")]
    os.execve(launch.program, argv, {})
