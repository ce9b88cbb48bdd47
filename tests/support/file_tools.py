"""Calling the file tools under a grant, with or without a worker."""

import json
import pkgutil
from dataclasses import replace

from remit.fleet.schema import Schema
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.verdicts import Verdict
from remit.tools.files.tools import FILE_TOOLS
from remit.tools.tool import Permit, Result, Site
from remit.workspace.stage.stage import Stage
from support.tool_calls import rules


class NoSandbox:
    """Runs a worker's function in this process, so only the tool's own confinement holds."""

    def __init__(self, temp=None, layers=()):
        self.temp, self._layers = temp, layers

    def layers(self):
        return self._layers

    async def call_shared(self, function, payload, *, timeout):
        reply = pkgutil.resolve_name(function)(json.loads(json.dumps(payload)))
        return json.loads(json.dumps(reply))


def policy_in(workspace, allow=("*",), ask=(), deny=(), **places):
    """Home and Remit's state lie beside `workspace`."""
    beside = {"home": str(workspace.parent / "home"), "state": str(workspace.parent / "state")}
    places = Places(str(workspace), **{**beside, **places})
    return Policy("agent", Grant(rules(*allow), rules(*ask), rules(*deny)), places)


class Caller:
    """An agent whose every request for approval is granted."""

    def __init__(self, policy, sandbox=None):
        self.seen = {}
        sandbox = sandbox or NoSandbox()
        if isinstance(sandbox, NoSandbox):
            sandbox.stage = Stage(policy, f"{policy.places.state}/stage", lambda: False)
        self.site = Site(policy, sandbox, None, seen=self.seen)

    async def plan(self, tool, /, **arguments):
        arguments = FILE_TOOLS[tool].normalised(arguments)
        assert Schema(FILE_TOOLS[tool].spec.parameters).problems(arguments) == []
        return await FILE_TOOLS[tool].plan(arguments, self.site)

    async def run(self, plan):
        result = await plan.run(Permit("run/call", self.site.policy.decide))
        self.seen.update(result.seen)
        self.site = replace(self.site, step=self.site.step + 1)
        return result

    async def __call__(self, tool, /, **arguments):
        plan = await self.plan(tool, **arguments)
        decision = self.site.policy.decide(plan.actions)
        if decision.verdict is Verdict.DENY:
            return Result(f"denied: {decision.reason}", ok=False)
        return await self.run(plan)

    async def lines(self, tool, /, **arguments):
        result = await self(tool, **arguments)
        assert result.ok, result.text
        return result.text.split("\n")

    async def found(self, tool, /, **arguments):
        """The results of a search, without its notes on what it left out."""
        lines = await self.lines(tool, **arguments)
        return [line for line in lines if not line.startswith(("[Not searched", "No matches"))]

    async def error(self, tool, /, **arguments):
        result = await self(tool, **arguments)
        assert not result.ok, result.text
        assert result.changed == ()
        return result.text
