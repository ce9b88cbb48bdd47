"""A Python tool as the gate sees it."""

import inspect
import json
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from remit.core.errors import Position, RemitError
from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.values import Effect, JsonObject
from remit.fleet.findings import Findings, position
from remit.fleet.keys.tool_code import read_tool_code
from remit.fleet.values import PythonTool
from remit.policy.actions import Use
from remit.policy.verdicts import Verdict
from remit.tools.python.calling import capped, described, outcome
from remit.tools.python.declare import DECLARED, Context
from remit.tools.python.importer import import_file
from remit.tools.python.on_copy import call_on_copy, reads_patch
from remit.tools.python.signature import Signature
from remit.tools.tool import Permit, Plan, Result, Site, Tool, ToolError
from remit.workspace.sandboxes import SandboxError, noted

SANDBOX_TIMEOUT = 600.0


@dataclass(frozen=True, slots=True)
class _Imported:
    spec: ToolSpec
    declared: PythonTool
    sources: Mapping[str, bytes]
    signature: Signature
    reads_patch: bool

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        actions, written = [Use(self.spec.name)], json.dumps(arguments)
        patch = None
        # Only an approval shows the patch, so only a gated tool is given it.
        gated = site.policy.decide(actions).verdict is Verdict.ASK
        if gated and self.signature.takes_context and site.policy.places.copy:
            patch = await site.sandbox.patch()
        if self.declared.sandboxed:
            return Plan(actions, partial(self._run_sandboxed, written, patch, site), patch)
        try:
            values = self.signature.convert(written)
        except ValueError as error:
            raise ToolError(str(error)) from None
        return Plan(actions, partial(self._run, values, patch, site), patch)

    async def _run(
        self, values: dict[str, Any], patch: str | None, site: Site, permit: Permit
    ) -> Result:
        async def call(workspace: Path, shown: Callable[[str], str] = str) -> Result:
            context = Context(workspace, site.state, permit.call_id, patch)
            ok, text = await outcome(self.signature.bind(values, context))
            return Result(capped(Masks().hide(shown(text))), ok)

        places = site.policy.places
        if self.signature.takes_context:
            site.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if patch is not None and self.reads_patch:
            # It takes the changes out of the copy, so it needs the files that they apply to.
            return await call(Path(places.copied or places.workspace))
        if not (places.copy and self.signature.takes_context):
            return await call(Path(places.workspace))
        try:
            return await call_on_copy(site, permit.call_id, call)
        except SandboxError as error:
            return Result(capped(str(error)), False)

    async def _run_sandboxed(
        self, arguments: str, patch: str | None, site: Site, permit: Permit
    ) -> Result:
        file = self.declared.file
        payload = {
            "folder": str(file.parent),
            "sources": {name: source.hex() for name, source in self.sources.items()},
            "file": file.name,
            "name": self.declared.name,
            "arguments": arguments,
            "workspace": site.policy.places.workspace,
            "temp": site.sandbox.temp,
            "call_id": permit.call_id,
            "patch": patch,
        }
        try:
            async with site.sandbox.network.ledger.reporting(permit.report):
                (ok, text), settled = await site.sandbox.call_private(
                    "remit.tools.python.private:call",
                    payload,
                    timeout=SANDBOX_TIMEOUT,
                    extra_read=[str(file.parent)],
                    call_id=permit.call_id,
                )
        except SandboxError as error:
            return Result(capped(str(error)), False)
        done = ok is True and not settled.refused
        return Result(noted(capped(str(text)), settled.notes), done, settled.changed)


def import_tool(declared: PythonTool) -> Tool:
    """Raises RemitError unless the code is the code that was read, and declares the same."""
    # These very bytes are imported, so a later edit cannot slip in.
    code = read_tool_code(declared.file.parent, Findings())
    if code.digest != declared.digest:
        raise _refusal(declared, "changed after the fleet was loaded; load the fleet again")
    function = _function(declared, code.sources)
    try:
        signature = Signature(function)
        parameters = signature.schema()
    except Exception as error:
        problem = str(error).partition("\n")[0].partition(". ")[0]
        raise _refusal(declared, f"needs parameters that JSON can hold: {problem}") from None
    uses_state = Effect.STATE in declared.declaration.effects and signature.takes_context
    if declared.sandboxed and uses_state:
        raise _refusal(declared, "cannot reach its state from a sandbox; remove sandboxed=True")
    spec = ToolSpec(declared.name, inspect.getdoc(function) or "", parameters)
    takes_patch = reads_patch(function, signature.contexts)
    return _Imported(spec, declared, code.sources, signature, takes_patch)


def _function(declared: PythonTool, sources: Mapping[str, bytes]) -> Callable[..., Any]:
    try:
        with redirect_stdout(sys.stderr):
            module = import_file(declared.file.parent, sources, declared.file.name)
    except (Exception, SystemExit) as error:
        at = _origin(error, declared)
        raise RemitError(f"{at}: cannot import '{declared.name}': {described(error)}") from None
    function: Callable[..., Any] | None = getattr(module, declared.name, None)
    real = getattr(function, DECLARED, None)
    if function is None or real != (declared.declaration, declared.sandboxed):
        raise _refusal(
            declared,
            "is not declared as its source says; define it once, with @tool as the top decorator",
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise _refusal(declared, "is a generator; return one value")
    return function


def _origin(error: BaseException, declared: PythonTool) -> Position:
    """The last line of the author's own code on the way to `error`."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if Path(file).is_relative_to(declared.file.parent):
            return position(Path(file), line or 1)
    return declared.at


def _refusal(declared: PythonTool, why: str) -> RemitError:
    return RemitError(f"{declared.at}: the tool '{declared.name}' {why}")
