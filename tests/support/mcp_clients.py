"""MCP clients for a test, without a run."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

from remit.core.errors import Position
from remit.core.settings import read_settings
from remit.fleet.values import McpServer
from remit.tools.mcp import McpClients
from remit.workspace.sandboxes import Sandboxes
from support.tool_calls import open_site, places_in, use

TEST_SERVER = (sys.executable, str(Path(__file__).with_name("mcp_server.py")))


class Connected:
    """The server `s`. Its tools go by their names without `mcp__s__`."""

    def __init__(self, workspace, settings):
        self.server = McpServer("s", Position("remit.toml", 3), workspace.parent, **settings)
        self.places = places_in(workspace)
        self.warnings = []
        self.sandboxes = Sandboxes(read_settings())
        self.clients = McpClients(self.sandboxes, self.warnings.append)

    async def tools(self, name="mcp__s"):
        tools = await self.clients.tools(self.server, name, self.places)
        return {tool.spec.name.removeprefix("mcp__s__"): tool for tool in tools}

    async def digests(self):
        return await self.clients.list_digests(self.server, self.places)

    async def call(self, name, /, **arguments):
        tools = await self.tools()
        assert name in tools, self.warnings
        async with open_site(Path(self.places.workspace), "mcp__s") as site:
            return await use(tools[name], site, **arguments)


@asynccontextmanager
async def connected(workspace, **settings):
    """`settings` are fields of McpServer. The default is the server in mcp_server.py."""
    made = Connected(
        workspace, settings if "url" in settings else {"command": TEST_SERVER} | settings
    )
    try:
        yield made
    finally:
        await made.clients.close()
        await made.sandboxes.close()
