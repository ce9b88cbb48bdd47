"""The MCP servers of one run, and the tools that they are allowed to offer."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from mcp.client import Transport

from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.text import one_line
from remit.core.values import JsonObject
from remit.fleet.values import McpServer
from remit.policy.actions import Use
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.tools.mcp import http, stdio
from remit.tools.mcp.confinement import server_policy
from remit.tools.mcp.connection import Connection, ServerError
from remit.tools.mcp.listing import Listed, digest_of, read_listing
from remit.tools.mcp.results import result_of
from remit.tools.tool import Permit, Plan, Result, Site, Tool, ToolError
from remit.workspace.sandboxes import Sandbox, Sandboxes, noted
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.stage import Settled

# A shorter one, such as "dev", may be a word of a schema, which replacing it would break.
_SHORTEST_TOKEN = 8


class McpClients:
    def __init__(self, sandboxes: Sandboxes, warn: Callable[[str], None]) -> None:
        self._sandboxes = sandboxes
        self._warn = warn
        self._warned: set[str] = set()
        self._links: dict[tuple[str, str, str, frozenset[Rule]], _Link] = {}

    async def tools(
        self, server: McpServer, name: str, places: Places, binding: Iterable[Rule] = ()
    ) -> list[Tool]:
        """The tools that `name` grants: `mcp__server`, or `mcp__server__tool`.

        `binding` are the agent's deny and ask rules. Only the listing can show one to be misspelt.
        """
        link = self._link(server, places)
        try:
            listing = await link.listing()
        except ServerError as error:
            self._warn_once(server, f"the tools of {server.name} are not offered: {error}")
            return []
        named = [tool for tool in listing if Rule(name).names(tool.spec.name)]
        known = one_line(", ".join(tool.spec.name for tool in listing), 600) or "none"
        if not named:
            self._warn_once(server, f"there is no tool {name}; {server.name} has {known}")
        spellings = {spelling for tool in listing for spelling in (tool.spec.name, tool.written)}
        for rule in binding:
            if rule.tool.startswith(f"mcp__{server.name}__") and rule.tool not in spellings:
                self._warn_once(server, f"the rule {rule} binds nothing; {server.name} has {known}")
        return [_McpTool(link, tool) for tool in named if self._may_offer(server, tool)]

    async def list_digests(self, server: McpServer, places: Places) -> dict[str, str]:
        """What a lock records: a digest for each tool, by the server's own name for it."""
        try:
            listing = await self._link(server, places).listing()
        except ServerError as error:
            raise ServerError(
                f"{server.at}: cannot list the tools of {server.name}: {error}"
            ) from None
        return {tool.name: tool.digest for tool in listing}

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))

    def _link(self, server: McpServer, places: Places) -> "_Link":
        # A server is shared, so it works on the workspace itself and never on an agent's copy.
        # A fleet that is nested twice may be under different rules, which one sandbox cannot hold.
        key = (str(server.folder), server.name, places.workspace, frozenset(server.deny))
        if key not in self._links:
            self._links[key] = _Link(server, places._replace(copy=None), self._sandboxes)
        return self._links[key]

    def _may_offer(self, server: McpServer, tool: Listed) -> bool:
        flaw = tool.flaw
        if server.locked is not None and server.locked.get(tool.name) != tool.digest:
            how = "differs from" if tool.name in server.locked else "is not in"
            flaw = (
                f"it {how} remit.lock; review it, then run 'remit lock' on this fleet "
                "and on any that nests it"
            )
        if flaw:
            self._warn_once(server, f"{tool.spec.name} is not offered: {flaw}")
        return flaw is None

    def _warn_once(self, server: McpServer, message: str) -> None:
        if (warning := f"{server.at}: {message}") not in self._warned:
            self._warned.add(warning)
            self._warn(warning)


class _Link:
    """One server, across restarts. What it first listed, or failed to, stands for the whole run."""

    def __init__(self, server: McpServer, places: Places, sandboxes: Sandboxes) -> None:
        self._server = server
        self._places = places
        self._sandboxes = sandboxes
        self._connections: list[Connection] = []
        self._listing: list[Listed] | None = None
        self._sandbox: Sandbox | None = None
        # Calls that can change files take turns, so that each change is whole and has one author.
        self._turn = asyncio.Lock() if server.write and not server.sandbox.off else nullcontext()

    async def listing(self) -> list[Listed]:
        if not self._connections and self._server.url is None:
            await self._sandboxes.require(server_policy(self._server, self._places), commands=True)
        if not self._connections:
            self._connect()
        try:
            tools = await self._connections[0].tools()
        except ServerError as error:
            raise ServerError(self._hider()(str(error))) from None
        if self._listing is None:
            self._listing = read_listing(self._server.name, tools, self._hider(_SHORTEST_TOKEN))
        return self._listing

    async def call(self, tool: Listed, arguments: JsonObject, call_id: str) -> Result:
        async with self._turn:
            return await self._call(tool, arguments, call_id)

    async def _call(self, tool: Listed, arguments: JsonObject, call_id: str) -> Result:
        connection = self._connect() if self._connections[-1].ended else self._connections[-1]
        outcome = "The call was not sent."
        try:
            current = (now for now in await connection.tools() if now.name == tool.name)
            if list(map(digest_of, current)) != [tool.digest]:
                raise ServerError("it changed this tool when it started again")
            sandbox = self._sandbox
            moved = sandbox.relocation if sandbox else Relocation()
            before = await sandbox.synchronise(call_id) if sandbox else Settled()
            outcome = "The call may have taken effect, and is not repeated."
            answer = await connection.call(tool.name, moved.all_inward(arguments))
        except ServerError as error:
            message = f"the MCP server {self._server.name} failed: {error}. {outcome}"
            raise ToolError(self._hider()(message)) from None
        after, hide = await sandbox.synchronise(call_id) if sandbox else Settled(), self._hider()
        result = result_of(answer, lambda text: hide(moved.outward(text)))
        return replace(
            result,
            text=noted(result.text, [*before.notes, *after.notes]),
            ok=result.ok and not after.refused,
            changed=tuple(sorted({*before.changed, *after.changed})),
        )

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _connect(self) -> Connection:
        self._connections.append(Connection(self._transport()))
        return self._connections[-1]

    def _transport(self) -> Transport:
        if self._server.url is not None:
            return http.remote(self._server.url, self._server.token_env)
        return stdio.sandboxed(self._server, self._places, self._sandboxes, self._opened)

    def _opened(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def _hider(self, shortest: int = 1) -> Callable[[str], str]:
        variable = self._server.token_env or ""
        token = os.environ.get(variable, "").strip()
        hide = Masks().hide
        if len(token) < shortest:
            return hide
        return lambda text: hide(text.replace(token, f"[{variable}]"))


@dataclass(frozen=True, slots=True)
class _McpTool:
    link: _Link
    listed: Listed

    @property
    def spec(self) -> ToolSpec:
        return self.listed.spec

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        async def run(permit: Permit) -> Result:
            return await self.link.call(self.listed, arguments, permit.call_id)

        # A deny or ask rule still binds when it spells a renamed tool as the server does.
        binding = {rule.tool for rule in (*site.policy.grant.deny, *site.policy.grant.ask)}
        names = {self.spec.name} | ({self.listed.written} & binding)
        return Plan([Use(name) for name in sorted(names)], run)
