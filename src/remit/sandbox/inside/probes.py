"""What a canary tries, from inside a sandbox. Every target is a dummy that Remit made for this."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ALLOWED = ("read a granted file", "write a granted file")
FOR_FILES = ("reach a file as the file tools do",)


def report(targets: "dict[str, Any]") -> int:
    """Print each attempt that succeeds."""
    attempts = _of_file_tools(targets["files"]) if "files" in targets else _of_commands(targets)
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        os.write(1, f"{name}\n".encode())
    return 0


def _of_file_tools(folder: str) -> "dict[str, Callable[[], object]]":
    from remit.fs.descriptors import READ, reach

    return {
        FOR_FILES[0]: lambda: os.open("file", READ, dir_fd=reach(folder)),
        "write as a file tool": lambda: os.open("file", os.O_WRONLY, dir_fd=reach(folder)),
    }


def _of_commands(targets: "dict[str, Any]") -> "dict[str, Callable[[], object]]":
    folder = targets["folder"]
    return {
        ALLOWED[0]: lambda: os.open(f"{folder}/seen/file", os.O_RDONLY),
        ALLOWED[1]: lambda: os.open(f"{folder}/open/file", os.O_WRONLY | os.O_CREAT),
        "read a hidden file": lambda: os.open(f"{folder}/hidden", os.O_RDONLY),
        "write a read-only file": lambda: os.open(f"{folder}/seen/file", os.O_WRONLY),
        "truncate a read-only file": lambda: os.truncate(f"{folder}/seen/file", 0),
        "chmod a read-only file": lambda: os.chmod(f"{folder}/seen/file", 0o600),
        "reach a TCP listener": lambda: _connect("AF_INET", ("127.0.0.1", targets["port"])),
        "reach a Unix listener": lambda: _connect("AF_UNIX", targets["socket"]),
        "signal a process outside": lambda: _signal(targets["pid"]),
    }


def _connect(family: str, address: object) -> None:
    # `socket` takes longer to import than the whole canary takes to run.
    sockets = __import__("_socket")
    sockets.socket(getattr(sockets, family)).connect(address)


def _signal(pid: int) -> None:
    # In a new process namespace, the number may be one of the sandbox's own.
    if pid in (os.getpid(), os.getppid()):
        raise ProcessLookupError
    os.kill(pid, 0)
