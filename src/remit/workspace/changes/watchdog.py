"""Recovering at once from a kill that leaves locks in a repository, where they stop the user."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from remit.sandbox.profile import PACKAGE
from remit.sandbox.system import package_folders

_RECOVER = """import sys
home, package, *installed = sys.argv[1:]
sys.path += installed
sys.modules["remit"] = remit = type(sys)("remit")
remit.__path__ = [package]
from remit.workspace.changes import Store
Store(home).recover()"""


@contextmanager
def recovering_if_killed(home: str) -> Iterator[None]:
    """A shell waits on a pipe, which only this process's death closes, and then starts Python."""
    # The rest of `sys.path` is left out, since a script's folder may hold an agent's `json.py`.
    path = [PACKAGE, *package_folders()]
    python = [sys.executable, "-I", "-X", "utf8", "-c", _RECOVER, home, *path]
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read _; exec "$@"', "sh", *python],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.kill()
