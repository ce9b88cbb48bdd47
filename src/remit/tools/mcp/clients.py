"""The MCP servers of one run, and the tools that they are allowed to offer."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from mcp import types
from mcp.client import Transport

from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.text import one_line
from remit.core.values import JsonObject
from remit.fleet.values import McpServer
from remit.policy.actions import Use
from remit.policy.decision import Policy
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.tools.mcp import http, stdio
from remit.tools.mcp.confinement import server_policy
from remit.tools.mcp.connection import (
    Connection,
    InputRequiredError,
    ServerError,
    SessionExpiredError,
    UnauthorisedError,
)
from remit.tools.mcp.listing import INSTRUCTIONS, Listed, ToolListing, digest_of, read_listing
from remit.tools.mcp.results import result_of
from remit.tools.tool import Permit, Plan, Result, Site, Tool, ToolError
from remit.workspace.sandboxes import Sandbox, Sandboxes, noted
from remit.workspace.stage.copies import name_of
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.stage import Settled

# A shorter one, such as "dev", may be a word of a schema, which replacing it would break.
_SHORTEST_TOKEN = 8
_NOT_DONE = "The server did not act on the call."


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
            listing = (await link.listing()).tools
        except ServerError as error:
            self._warn_once(server, f"the tools of {server.name} cannot be offered: {error}")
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

    def instructions(self, server: McpServer, places: Places) -> str:
        """How the server wants its tools used, if it has said so and the lock agrees."""
        listing = self._link(server, places).listed
        if not listing or not listing.instructions:
            return ""
        if flaw := _unlocked(server, INSTRUCTIONS, listing.digests[INSTRUCTIONS]):
            self._warn_once(
                server, f"the text of {server.name}'s instructions is not shown: {flaw}"
            )
            return ""
        return f"The MCP server {server.name} says of its tools:\n\n{listing.instructions}"

    @property
    def are_stale(self) -> bool:
        return any(link.is_stale for link in self._links.values())

    async def refresh(self) -> None:
        """List again where a server has changed its tools. Raises if one cannot be used."""
        for link in self._links.values():
            await link.refresh()

    async def list_digests(self, server: McpServer, places: Places) -> dict[str, str]:
        try:
            listing = await self._link(server, places).listing()
        except ServerError as error:
            raise ServerError(
                f"{server.at}: cannot list the tools of {server.name}: {error}"
            ) from None
        return listing.digests

    async def leave_copy(self, name: str) -> None:
        await asyncio.gather(*(link.leave_copy(name) for link in self._links.values()))

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))

    def _link(self, server: McpServer, places: Places) -> "_Link":
        # A fleet that is nested twice may be under different rules, which one sandbox cannot hold.
        key = (str(server.folder), server.name, places.workspace, frozenset(server.deny))
        if key not in self._links:
            self._links[key] = _Link(server, places, self._sandboxes)
        return self._links[key]

    def _may_offer(self, server: McpServer, tool: Listed) -> bool:
        if flaw := _unlocked(server, tool.name, tool.digest) or tool.flaw:
            self._warn_once(server, f"{tool.spec.name} is not offered: {flaw}")
        return flaw is None

    def _warn_once(self, server: McpServer, message: str) -> None:
        if (warning := f"{server.at}: {message}") not in self._warned:
            self._warned.add(warning)
            self._warn(warning)


def _unlocked(server: McpServer, name: str, digest: str) -> str | None:
    if server.locked is None or server.locked.get(name) == digest:
        return None
    how = "differs from" if name in server.locked else "is not in"
    return (
        f"it {how} remit.lock; review it, then run 'remit lock' on this fleet "
        "and on any that nests it"
    )


class _Link:
    """One server, across restarts.

    A server that sees files has a process for the real workspace and one for each private copy,
    as far as it is called there. The process that listed its tools serves the first caller's.
    """

    def __init__(self, server: McpServer, places: Places, sandboxes: Sandboxes) -> None:
        self._server = server
        self._places = places
        self._sandboxes = sandboxes
        self._connections: list[Connection] = []
        self._tools: list[types.Tool] = []
        self.listed: ToolListing | None = None
        # Why the server could not be used. It stops the run once, and the next refresh tries again.
        self._failure: ServerError | None = None
        self._sent: dict[str, str] = {}
        self._sandbox: Sandbox | None = None
        # By the name of the copy, which is empty for the real workspace.
        self._serving: dict[str, _Link] = {}
        self._was_called = False
        # Calls that can change files take turns, so that each change is whole and has one author.
        self._turn = asyncio.Lock()

    @property
    def is_stale(self) -> bool:
        return not self.listed or not self._connections[-1].lists(self._tools)

    async def listing(self) -> ToolListing:
        if self._failure:
            raise self._failure
        if self.listed:
            return self.listed
        if not self._connections and self._server.url is None:
            await self._sandboxes.require(server_policy(self._server, self._places), commands=True)
        connection = self._connection()
        try:
            self._tools = await connection.tools()
        except ServerError as error:
            self._failure = ServerError(self._hider()(str(error)))
            raise self._failure from None
        hide = self._hider(_SHORTEST_TOKEN)
        self.listed = read_listing(self._server.name, self._tools, connection.instructions, hide)
        return self.listed

    async def refresh(self) -> None:
        if not self.is_stale:
            return
        self.listed = None
        try:
            await self.listing()
        except ServerError as error:
            self._failure, server = None, self._server
            message = f"{server.at}: the MCP server {server.name} cannot be used: {error}"
            raise ServerError(message) from None

    def serving(self, caller: Places) -> "_Link":
        """The link whose process sees the files that the caller does."""
        server, sandbox = self._server, self._server.sandbox
        if server.url is not None or not (sandbox.off or sandbox.read or server.write):
            return self
        if (name := name_of(caller.copy or "")) not in self._serving:
            is_taken = self in self._serving.values()
            self._serving[name] = _Link(server, self._places, self._sandboxes) if is_taken else self
        # A follow-up's copy has the name of the last one, and another folder.
        link = self._serving[name]
        link._places = link._places._replace(copy=caller.copy, copied=caller.copied)
        return link

    async def leave_copy(self, name: str) -> None:
        if link := self._serving.pop(name, None):
            await link._disconnect()

    async def call(self, tool: Listed, arguments: JsonObject, permit: Permit) -> Result:
        self._was_called = True
        may_write = self._places.copy if self._server.sandbox.off else self._server.write
        async with self._turn if may_write else nullcontext():
            await self._follow_places()
            with suppress(SessionExpiredError):
                return await self._call(tool, arguments, permit)
            try:
                return await self._call(tool, arguments, permit)
            except SessionExpiredError as error:
                raise self._failed(error, _NOT_DONE) from None

    def hand_over(self, caller: Sandbox) -> None:
        """The server's changes that need approval wait as the caller's."""
        if self._sandbox:
            caller.ask_for(self._sandbox)

    async def _follow_places(self) -> None:
        """Bring a process that is running to the files that it is now to see."""
        sandbox, places = self._sandbox, self._places
        if not sandbox or self._connections[-1].ended or sandbox.policy.places == places:
            return
        if self._server.sandbox.off and not (places.copy and sandbox.policy.places.copy):
            # Outside a sandbox, only a process on a copy has a mirror, and so can be moved.
            await self._disconnect()
        else:
            await sandbox.move_to(Policy(sandbox.policy.agent, sandbox.policy.grant, places), None)

    async def _call(self, tool: Listed, arguments: JsonObject, permit: Permit) -> Result:
        connection, outcome = self._connection(), "The call was not sent."
        try:
            current = (now for now in await connection.tools() if now.name == tool.name)
            if list(map(digest_of, current)) != [tool.digest]:
                raise ServerError("it has changed this tool since it was offered")
            sandbox = self._sandbox
            moved = sandbox.relocation if sandbox else Relocation()
            before = await sandbox.synchronise(permit.call_id) if sandbox else Settled()
            outcome = "The call may have taken effect, and is not repeated."
            async with (
                sandbox.network.ledger.reporting(permit.report) if sandbox else nullcontext()
            ):
                answer = await connection.call(tool.name, moved.all_inward(arguments))
        except SessionExpiredError:
            raise
        except UnauthorisedError as error:
            self.listed, self._failure = None, error
            raise self._failed(error, _NOT_DONE) from None
        except InputRequiredError as error:
            raise self._failed(error, "The call did not finish.") from None
        except ServerError as error:
            raise self._failed(error, outcome) from None
        after, hide = (
            await sandbox.synchronise(permit.call_id) if sandbox else Settled(),
            self._hider(),
        )
        result = result_of(answer, lambda text: hide(moved.outward(text)))
        return replace(
            result,
            text=noted(result.text, [*before.notes, *after.notes]),
            ok=result.ok and not after.refused,
            changed=tuple(sorted({*before.changed, *after.changed})),
        )

    async def close(self) -> None:
        sandbox = self._sandbox if self._server.write and not self._was_called else None
        if sandbox and not self._connections[-1].ended:
            # What it wrote as it started is no agent's work, and all of them may be on a copy.
            await sandbox.move_to(
                server_policy(replace(self._server, write=()), self._places), None
            )
        await asyncio.gather(*(link._disconnect() for link in {self, *self._serving.values()}))

    async def _disconnect(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _failed(self, error: ServerError, outcome: str) -> ToolError:
        message = f"the MCP server {self._server.name} failed: {error}. {outcome}"
        return ToolError(self._hider()(message))

    def _connection(self) -> Connection:
        if not self._connections or self._connections[-1].ended:
            self._sandbox = None
            self._connections.append(Connection(self._transport))
        return self._connections[-1]

    def _transport(self) -> Transport:
        if self._server.url is not None:
            return http.remote(self._server, self._places.state, self._sent)
        return stdio.sandboxed(self._server, self._places, self._sandboxes, self._opened)

    def _opened(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def _hider(self, shortest: int = 1) -> Callable[[str], str]:
        masks = Masks()

        def hide(text: str) -> str:
            for token, name in self._sent.items():
                text = text.replace(token, f"[{name}]") if len(token) >= shortest else text
            return masks.hide(text)

        return hide


@dataclass(frozen=True, slots=True)
class _McpTool:
    link: _Link
    listed: Listed

    @property
    def spec(self) -> ToolSpec:
        return self.listed.spec

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        async def run(permit: Permit) -> Result:
            link = self.link.serving(site.policy.places)
            try:
                return await link.call(self.listed, arguments, permit)
            finally:
                link.hand_over(site.sandbox)

        # A deny or ask rule still binds when it spells a renamed tool as the server does.
        binding = {rule.tool for rule in (*site.policy.grant.deny, *site.policy.grant.ask)}
        names = {self.spec.name} | ({self.listed.written} & binding)
        return Plan([Use(name) for name in sorted(names)], run)
