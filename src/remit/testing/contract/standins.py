"""Tools that do nothing, so that even a broken gate has no effect."""

from collections.abc import Sequence
from dataclasses import dataclass

from remit.core.messages import ToolSpec
from remit.core.values import JsonObject
from remit.fleet.values import Agent
from remit.policy.actions import Use
from remit.policy.builtins import BUILTINS
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.tools.tool import Permit, Plan, Result, Site, Tool
from remit.tools.toolbox import Toolbox
from remit.workspace.sandboxes import Sandboxes


async def nothing(permit: Permit) -> Result:
    return Result("The contract runs no tool's body.")


@dataclass(frozen=True, slots=True)
class _StandIn:
    spec: ToolSpec

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        return Plan([Use(self.spec.name)], nothing)


def _stand_in(name: str) -> Tool:
    return _StandIn(ToolSpec(name, "A stand-in.", {"type": "object"}))


class StandInToolbox(Toolbox):
    """Imports none of the fleet's code and starts no server. `tools` are the names to list."""

    def __init__(self, tools: Sequence[str], sandboxes: Sandboxes) -> None:
        super().__init__(sandboxes)
        self._names = tools

    def _tool(self, name: str, agent: Agent) -> Tool:
        return super()._tool(name, agent) if name in BUILTINS else _stand_in(name)

    async def _mcp_tools(self, name: str, agent: Agent, places: Places) -> list[Tool]:
        return [_stand_in(tool) for tool in self._names if Rule(name).names(tool)]
