"""Running the host's git, unconfined. Never point it at a git folder that an agent could write."""

import os
import shutil
import subprocess

from remit.sandbox.errors import SandboxError
from remit.sandbox.system import PATH

_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    # A partial clone would otherwise fetch what it lacks.
    "GIT_ALLOW_PROTOCOL": "",
    "LC_ALL": "C",
}
_NO_PROGRAMS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


class GitError(SandboxError):
    pass


def git(folder: str, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    """What git prints when it runs in `folder`, without the user's settings."""
    # The system's first: the user's PATH may begin with a folder of the workspace.
    program = shutil.which("git", path=os.pathsep.join(PATH)) or shutil.which("git")
    if not program:
        raise GitError("git is not installed")
    done = subprocess.run(
        [program, *_NO_PROGRAMS, *arguments],
        cwd=folder,
        env=_ENVIRONMENT | variables,
        input=given,
        capture_output=True,
    )
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
        raise GitError(f"git {arguments[0]} failed: {said}")
    return done.stdout
