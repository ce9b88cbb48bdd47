"""The tools of one run: only what a grant names is built, imported or started."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from remit.core.errors import Position, RemitError
from remit.fleet.keys.declaration import check_targets
from remit.fleet.values import Agent
from remit.policy.builtins import (
    ASK_USER_QUESTION,
    BASH,
    FILE_TOOLS,
    GLOB,
    GREP,
    MEMORY,
    READ,
    SKILL,
    WEB_FETCH,
    WEB_SEARCH,
)
from remit.policy.decision import Policy
from remit.policy.paths import Places
from remit.tools.documents import Documents
from remit.tools.memory import MemoryTool, Notes
from remit.tools.skills import SkillTool
from remit.tools.tool import Tool
from remit.workspace.sandboxes import Sandboxes

if TYPE_CHECKING:
    from remit.tools.mcp import McpClients


class Toolbox:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self._sandboxes = sandboxes
        self._mcp: McpClients | None = None
        self._open = AsyncExitStack()
        self.warnings: list[str] = []

    async def tools_of(self, agent: Agent, places: Places) -> dict[str, Tool]:
        """The tools that `agent` holds, by name, in the order of its grant."""
        tools: list[Tool] = []
        policy = Policy(agent.name, agent.grant, places)
        if not {GREP, GLOB}.isdisjoint(agent.grant.tools):
            from remit.tools.files.tools import rehearse_search

            rehearse_search(policy, self._sandboxes.workers)
        for name in agent.grant.tools:
            if name.startswith("mcp__"):
                tools += await self._mcp_tools(name, agent, places)
            elif name == SKILL:
                documents = Documents(agent, policy)
                tools.append(SkillTool(documents.allowed(agent.skills), documents))
            elif name == READ and agent.instructions:
                from remit.tools.files.tools import read_tool

                documents = Documents(agent, policy)
                tools.append(read_tool(documents.for_folders_of))
            elif name == BASH:
                tools.append(await self._bash(policy))
            elif name == MEMORY and agent.memory:
                tools.append(MemoryTool(Notes(Path(places.state, agent.memory.folder))))
            else:
                tools.append(self._tool(name, agent))
        return {tool.spec.name: tool for tool in tools if agent.grant.holds(tool.spec.name)}

    def instructions_for(self, agent: Agent, places: Places) -> list[str]:
        """What the agent's MCP servers say about using them. Call `tools_of` first."""
        if not self._mcp:
            return []
        used = dict.fromkeys(n.split("__")[1] for n in agent.grant.tools if n.startswith("mcp__"))
        return [self._mcp.instructions(agent.mcp_servers[name], places) for name in used]

    @property
    def is_stale(self) -> bool:
        """Whether an MCP server has changed its tools or cannot be used, which `refresh` tells."""
        return self._mcp is not None and self._mcp.are_stale

    async def refresh(self) -> None:
        if self._mcp:
            await self._mcp.refresh()

    async def leave_copy(self, name: str) -> None:
        if self._mcp:
            await self._mcp.leave_copy(name)

    async def close(self) -> None:
        await self._open.aclose()

    async def _bash(self, policy: Policy) -> Tool:
        from remit.tools.bash import Bash
        from remit.workspace.withheld import withheld_settings

        withheld = await asyncio.to_thread(withheld_settings, self._sandboxes, policy)
        return Bash(
            policy.grant,
            is_relocated=policy.agent in self._sandboxes.relocated,
            misses_env_file=withheld.env_file,
            withheld=withheld.names,
        )

    def _tool(self, name: str, agent: Agent) -> Tool:
        if name in FILE_TOOLS:
            from remit.tools.files import tools

            return tools.FILE_TOOLS[name]
        if name == WEB_FETCH:
            from remit.tools.web.fetch import WebFetch

            return WebFetch()
        if name == WEB_SEARCH:
            from remit.tools.web.search import WebSearch

            return WebSearch(agent.search or "")
        if name == ASK_USER_QUESTION:
            from remit.tools.question import AskUserQuestion

            return AskUserQuestion()
        from remit.tools.python.tool import import_tool

        python_tool = agent.python_tools[name]
        return _with_real_targets(import_tool(python_tool), agent, python_tool.at)

    async def _mcp_tools(self, name: str, agent: Agent, places: Places) -> list[Tool]:
        if self._mcp is None:
            from remit.tools.mcp import McpClients

            self._mcp = McpClients(self._sandboxes, self.warnings.append)
            self._open.push_async_callback(self._mcp.close)
        server = agent.mcp_servers[name.split("__")[1]]
        tools = await self._mcp.tools(server, name, places, (*agent.grant.deny, *agent.grant.ask))
        return [_with_real_targets(tool, agent, server.at) for tool in tools]


def _with_real_targets(tool: Tool, agent: Agent, at: Position) -> Tool:
    """Only now is it known which arguments the model can give."""
    schema = tool.spec.parameters
    shapes = [
        schema,
        *(part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())),
    ]
    names = [
        name for shape in shapes if isinstance(shape, dict) for name in shape.get("properties", ())
    ]
    try:
        check_targets(agent.grant.declaration(tool.spec.name), names)
    except RemitError as error:
        raise RemitError(f"{at}: {tool.spec.name}: {error}") from None
    return tool
