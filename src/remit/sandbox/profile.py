"""What one sandboxed process may touch, in terms that every backend understands."""

import os
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from remit.policy.patterns import below

Permission = Literal["none", "read", "write"]

TMP = "/tmp"
# While a backend confines a process, this descriptor leads to its guardian.
GUARDIAN_LINE = 4
# While bubblewrap is being started, this one is the network namespace that it is to share.
NAMESPACE = 5
LOOPBACK = "127.0.0.1"
PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
# The interpreter behind any virtualenv. It starts with -S, so it needs nothing of that.
_BASE = getattr(sys, "_base_executable", "")
PYTHON = os.path.realpath(_BASE if os.path.isfile(_BASE) else sys.executable)
# This skips `remit/__init__.py`, and needs no view of the folder that holds the package.
_START = (
    "import sys; m = sys.modules['remit'] = type(sys)('remit'); m.__path__ = [{package!r}]; "
    "from remit.sandbox.{module} import main; main()"
)


def python_running(module: str) -> list[str]:
    """The command that calls `main` of a module of this package, as quickly as Python can."""
    return [PYTHON, "-I", "-S", "-X", "utf8", "-c", _START.format(package=PACKAGE, module=module)]


class Node(NamedTuple):
    """A file or folder. Without `children`, `access` holds for everything below it too.

    With them, the folder is split: each child has its own access, and `access` says only whether
    the folder may be listed. `link` is the target of a symbolic link.
    """

    path: str
    access: Permission
    children: "tuple[Node, ...] | None" = None
    link: str | None = None

    def walk(self) -> "Iterator[Node]":
        yield self
        for child in self.children or ():
            yield from child.walk()

    @property
    def hidden(self) -> bool:
        return self.access == "none" and self.children is None

    def find(self, path: str) -> "Node | None":
        """The deepest node that is `path` or holds it."""
        if below(path, self.path) is None:
            return None
        return next(filter(None, (child.find(path) for child in self.children or ())), self)


class Bounds(NamedTuple):
    """For one command or server, with all that it starts. Sizes are in bytes."""

    memory: int = 4 * 2**30
    processes: int = 512
    threads: int = 4096
    output: int = 64 * 2**20
    file: int = 4 * 2**30
    # The seconds between an interrupt and the kill.
    tidying: float = 5


class Overlay(NamedTuple):
    """A mount at `path` that shows `lowers`, from the top down, and writes to `folder`/upper."""

    path: str
    lowers: tuple[str, ...]
    folder: str


class Loopback(NamedTuple):
    """A localhost that is shared with other processes. At `doors`, Remit answers.

    On Landlock, `addresses` are those of the host that stand in for 127.0.0.1 and ::1, and then a
    spare one for each.
    """

    doors: tuple[tuple[str, int], ...] = ()
    addresses: tuple[str, ...] = ()


class Profile(NamedTuple):
    """Nothing is reachable but `trees`, which lie at their own paths, and what is mounted.

    Only a backend that mounts gets `overlays`, and `placed`: paths with the writable folder that
    lies there. Without a `loopback`, the process can reach no other by TCP. `trusted` marks Remit's
    own file worker, for which `unseen` folders are hidden where possible. A path of `software` may
    be shown as it was when the process started.
    """

    folder: str
    trees: tuple[Node, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    placed: tuple[tuple[str, str], ...] = ()
    loopback: Loopback | None = None
    trusted: bool = False
    unseen: tuple[str, ...] = ()
    software: frozenset[str] = frozenset()

    def nodes(self) -> Iterator[Node]:
        for tree in self.trees:
            yield from tree.walk()


class Launch(NamedTuple):
    """What a guardian is told. `backend` names a module of this package; None confines nothing.

    `program` is the backend's own, if it has one, and `options` are those that its release knows.
    `pause` is the time between looks at `bounds`. Features of Landlock versions after `newest_abi`
    are not used. With `mounts_first`, overlays are mounted before the program starts.
    """

    backend: str | None
    profile: Profile
    bounds: Bounds
    program: str = ""
    pause: float = 0.02
    newest_abi: int = 99
    options: frozenset[str] = frozenset()
    mounts_first: bool = True

    @property
    def mounts(self) -> bool:
        """Whether the backend can put one path in the place of another."""
        return self.backend == "bubblewrap"

    @property
    def confines_sockets(self) -> bool:
        """On Linux, whether Landlock is new enough to keep a process from the host's sockets."""
        from remit.sandbox.backends import linux

        return min(linux.landlock_abi(), self.newest_abi) >= linux.SOCKETS_ABI
