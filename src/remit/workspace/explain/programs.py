"""Whether the programs that a grant names, or that a project needs, start in the sandbox."""

import os
import shutil
from dataclasses import replace
from typing import NamedTuple

from remit.core.repository import enclosing
from remit.core.text import one_line
from remit.policy.builtins import BASH, WRITERS
from remit.policy.decision import Policy
from remit.policy.shell import Script
from remit.policy.wrappers import split_assignments
from remit.sandbox.inside.script import CANNOT_RUN, NOT_FOUND
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.view.toolchains.environment import names_programs

_SECONDS = 30
# Files that mark a kind of project, and the programs that it needs.
_TOOLCHAINS = {
    ("pyproject.toml", "setup.py", "requirements.txt"): ("python3",),
    ("uv.lock",): ("uv",),
    ("package.json",): ("node", "npm"),
    ("pnpm-lock.yaml",): ("pnpm",),
    ("yarn.lock",): ("yarn",),
    ("Cargo.toml",): ("cargo", "rustc"),
    ("go.mod",): ("go",),
}
# Python answers `--version` before it loads anything.
_QUESTIONS = {"go": ("version",), "python3": ("-c", "import json")}
_KNOWN = {"git", *(program for programs in _TOOLCHAINS.values() for program in programs)}


class Trial(NamedTuple):
    starts: bool
    said: str


def programs_to_try(policy: Policy) -> list[str]:
    """Those that the rules name, and for an agent with a shell those of the project."""
    found = []
    for rule in policy.grant.rules_for(BASH):
        _, words = split_assignments((rule.scope or "bash").removesuffix(":*").split())
        if words and "*" not in words[0] and words[0] != "cd":
            found.append(words[0].strip("'\""))
    if not names_programs(policy):
        workspace = policy.places.workspace
        found += ["git"] if enclosing(workspace) else []
        for marks, programs in _TOOLCHAINS.items():
            found += programs * any(os.path.exists(f"{workspace}/{mark}") for mark in marks)
    return list(dict.fromkeys(found))


async def try_program(sandboxes: Sandboxes, policy: Policy, program: str) -> Trial:
    """Ask a program for its version.

    A script may ignore the flag and do its work, so it gets no writes, network or variables.
    """
    grant = policy.grant
    if grant.sandbox.off:
        where = f"{policy.places.workspace}/{program}" if program.startswith(".") else program
        return Trial(True, "is installed") if shutil.which(where) else Trial(False, "is missing")
    harmless = replace(
        grant,
        allow=tuple(rule for rule in grant.allow if rule.tool not in WRITERS),
        sandbox=replace(grant.sandbox, network=(), env=(), scratch=(), copy=False),
    )
    question = _QUESTIONS.get(program, ("--version",))
    sandbox = sandboxes.open(Policy(policy.agent, harmless, policy.places))
    try:
        completed = await sandbox.run(Script.of(program, *question), timeout=_SECONDS)
    finally:
        await sandbox.close()
    if completed.exit_code == 0:
        return Trial(True, "starts")
    said = one_line(completed.output.partition("[sandbox:")[0], 300)
    if completed.exit_code in (CANNOT_RUN, NOT_FOUND):
        return Trial(False, f"does not start: {said}; {_fix(program)}")
    ending = f"stopped at {completed.stopped}" if completed.stopped else None
    ending = f"{ending or f'exits with {completed.exit_code}'} for `{' '.join(question)}`"
    # Some other program may simply not know the flag.
    return Trial(program not in _KNOWN, f"{ending}: {said}" if said else ending)


def _fix(program: str) -> str:
    if shutil.which(program):
        return "name what it loads in sandbox.read"
    return "install it, or name its folder in sandbox.path"
