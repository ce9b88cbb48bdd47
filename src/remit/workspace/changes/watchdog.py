"""Recovering at once from a kill that leaves locks in a repository, where they stop the user."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_RECOVER = """import sys
home, *sys.path = sys.argv[1:]
from remit.workspace.changes import Store
Store(home).recover()"""


@contextmanager
def recovering_if_killed(home: str) -> Iterator[None]:
    """A shell waits on a pipe, which only this process's death closes, and then starts Python."""
    path = filter(os.path.isabs, sys.path)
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
