"""Many MCP servers behind one private socket. A relay names the one that it wants."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server

from remit.core.text import encodable
from remit.core.values import JsonObject

SOCKET = "socket"
_MOST_BYTES = 64_000_000

Context: TypeAlias = ServerRequestContext[object]


class ServedTools(NamedTuple):
    tools: Sequence[types.Tool]
    call: Callable[[Context, str, JsonObject], Awaitable[types.CallToolResult]]


def text_result(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=encodable(text))], is_error=failed)


def use_id(context: Context) -> str | None:
    """The id of the model's call that this request carries out. A hook's request has none."""
    return cast("str | None", (context.meta or {}).get("claudecode/toolUseId"))


@asynccontextmanager
async def serving(servers: Mapping[str, ServedTools], home: Path) -> AsyncIterator[Path]:
    """Gives a new folder that holds the socket. It is in Remit's state, which no agent reaches."""
    made = {name.encode(): _server(name, served) for name, served in servers.items()}
    connections: set[asyncio.Task[None]] = set()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_serve(made, _Lines(reader, writer))))
        task.add_done_callback(connections.discard)

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="launch-", dir=home) as folder:
        # A socket's address holds about 100 bytes, so it is bound by way of a short link.
        with tempfile.TemporaryDirectory() as short:
            (link := Path(short, "to")).symlink_to(folder)
            listener = await asyncio.start_unix_server(connected, link / SOCKET, limit=_MOST_BYTES)
        try:
            yield Path(folder)
        finally:
            listener.close()
            for task in connections:
                task.cancel()
            await asyncio.gather(*connections, return_exceptions=True)


def _server(name: str, served: ServedTools) -> Server[object]:
    async def listed(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(served.tools))

    async def called(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await served.call(context, params.name, params.arguments or {})

    return Server(name, version=version("remit"), on_list_tools=listed, on_call_tool=called)


async def _serve(servers: Mapping[bytes, Server[object]], lines: "_Lines") -> None:
    try:
        with suppress(ExceptionGroup, OSError):
            if server := servers.get((await lines.reader.readline()).strip()):
                async with stdio_server(cast(Any, lines), cast(Any, lines)) as streams:
                    # Only the protocol with a handshake lets a server open a dialog unasked.
                    await serve_loop(server, *streams, lifespan_state=None)
    finally:
        lines.writer.close()


class _Lines(NamedTuple):
    """A connection, as the text file that the SDK's transport reads and writes."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self.reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self.writer.write(text.encode())

    async def flush(self) -> None:
        await self.writer.drain()
