"""Running the host's git, unconfined. Never point it at a git folder that an agent could write."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import BinaryIO

from remit.policy.patterns import below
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
_READS_REFTABLES, WRITES_REFLOGS = (2, 45), (2, 52)
_NO_PROGRAMS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


class GitError(SandboxError):
    pass


def git(folder: str, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    """What git prints when it runs in `folder`, without the user's settings."""
    return run_git(system_git(), folder, arguments, variables, given)


def run_git(
    program: str,
    folder: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    given: bytes | BinaryIO = b"",
    *,
    as_user: bool = False,
    inherited: Sequence[int] = (),
) -> bytes:
    """With `as_user` git reads the user's settings, so it may only be asked to list them."""
    done = subprocess.run(
        [program, *(() if as_user else _NO_PROGRAMS), *arguments],
        cwd=folder,
        env={**({} if as_user else _ENVIRONMENT), **variables},
        input=given if isinstance(given, bytes) else None,
        stdin=None if isinstance(given, bytes) else given,
        capture_output=True,
        pass_fds=inherited,
        # Ctrl-C must not end it halfway.
        process_group=0,
    )
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().splitlines() or [""]
        cause = next((line for line in said if line.startswith(("error:", "fatal:"))), said[-1])
        raise GitError(f"git {arguments[0]} failed: {cause}")
    return done.stdout


def system_git() -> str:
    """The system's comes first: the user's PATH may begin with a folder of the workspace."""
    if program := shutil.which("git", path=os.pathsep.join(PATH)) or shutil.which("git"):
        return program
    raise GitError("git is not installed")


def git_for(top: str, *, reftable: bool) -> str:
    """The git for the repository at `top`. The system's may be too old for a reftable."""
    if not reftable:
        return system_git()
    found = (shutil.which("git", path=each) for each in filter(os.path.isabs, os.get_exec_path()))
    safe = (p for p in found if p and not (below(p, top) or below(os.path.realpath(p), top)))
    programs = [system_git(), *safe]
    for needed in (WRITES_REFLOGS, _READS_REFTABLES):
        if program := next((each for each in programs if version(each) >= needed), None):
            return program
    raise GitError("it keeps its refs in a reftable, which needs git 2.45 or later on PATH")


@cache
def version(program: str) -> tuple[int, int]:
    major, minor, *_ = run_git(program, "/", ["version"], {}).split()[2].split(b".")
    return int(major), int(minor)


def lines(items: Iterable[str], end: str = "\n") -> bytes:
    return os.fsencode("".join(item + end for item in items))
