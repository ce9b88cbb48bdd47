"""Showing a private copy to a Python tool that runs in Remit's own process."""

import dis
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from inspect import unwrap
from itertools import pairwise
from pathlib import Path
from types import CodeType

from remit.policy.builtins import BASH, READ, WRITE
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.rules import Rule
from remit.tools.tool import Result, Site
from remit.workspace.sandboxes import noted


def reads_patch(function: Callable[..., object], contexts: Collection[str]) -> bool:
    """Whether its own code reads `patch` of one of the parameters `contexts`, as a tool's does that
    takes changes out of a copy."""
    code = getattr(unwrap(function), "__code__", None)
    return isinstance(code, CodeType) and any(name in contexts for name in _with_patch(code))


def _with_patch(code: CodeType) -> Iterator[str]:
    """Each variable `x` of which the code has `x.patch`."""
    steps = (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for loaded, then in pairwise(steps):
        if then.opname == "LOAD_ATTR" and then.argval == "patch":
            # From Python 3.13, one instruction may load two variables.
            yield loaded.argrepr.rpartition(" ")[2]
    for inner in code.co_consts:
        yield from _with_patch(inner) if isinstance(inner, CodeType) else ()


async def call_on_copy(
    site: Site, call_id: str, call: Callable[[Path, Callable[[str], str]], Awaitable[Result]]
) -> Result:
    """`call` is given a mirror of the copy, and the means to hide the mirror's path in a text.

    What it changes there lands on the copy. No rule confines such a tool, so none is applied.
    """
    agent, places = site.policy.agent, site.policy.places
    unconfined = replace(Grant().sandbox, off=True)
    grant = Grant((Rule(BASH), Rule(READ), Rule(WRITE)), sandbox=unconfined)
    sandbox = site.sandbox.beside(Policy(agent, grant, places))
    try:
        # A mirror is shown for as long as a process runs on it.
        await sandbox.spawn(["/bin/cat"])
        moved = sandbox.relocation
        result = await call(Path(moved.prefix + places.workspace), moved.outward)
        settled = await sandbox.synchronise(call_id)
        site.sandbox.ask_for(sandbox)
    finally:
        await sandbox.close()
    text, ok = noted(result.text, settled.notes), result.ok and not settled.refused
    return Result(text, ok, settled.changed)
