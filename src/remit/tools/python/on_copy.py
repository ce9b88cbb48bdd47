"""Showing a private copy to a Python tool that runs in Remit's own process."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from inspect import unwrap
from pathlib import Path
from types import CodeType

from remit.policy.builtins import BASH, READ, WRITE
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.rules import Rule
from remit.tools.tool import Result, Site
from remit.workspace.sandboxes import noted


def reads_patch(function: Callable[..., object]) -> bool:
    """Whether its own code names `patch`, as a tool's does that takes changes out of a copy."""
    code = getattr(unwrap(function), "__code__", None)
    return isinstance(code, CodeType) and "patch" in _names_in(code)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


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
