"""MCP's stdio transport, to a server that runs in the sandbox."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from remit.core.text import one_line
from remit.fleet.values import McpServer
from remit.policy.paths import Places
from remit.tools.mcp.confinement import server_policy
from remit.tools.mcp.connection import MOST_BYTES, ServerError, ServerExitedError
from remit.tools.mcp.program import find_program
from remit.workspace.sandboxes import Process, Sandbox, Sandboxes

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

MOST_STRAY_LINES = 50_000

_EXIT_SECONDS = 1
_PROGRESS = "notifications/progress"
_HEARD = (_PROGRESS, "notifications/tools/list_changed", "notifications/subscriptions/acknowledged")


@asynccontextmanager
async def sandboxed(
    server: McpServer, places: Places, sandboxes: Sandboxes, opened: Callable[[Sandbox], None]
) -> AsyncIterator["TransportStreams"]:
    program = find_program(server, places)
    sandbox = sandboxes.open(server_policy(server, places, program.path))
    opened(sandbox)
    try:
        process = await sandbox.spawn(program.argv, extra_read=program.needs)
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        with to_client, incoming, outgoing, from_client:
            async with anyio.create_task_group() as pumps:
                pumps.start_soon(_read, process, to_client)
                pumps.start_soon(_write, process, from_client)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()
        process.stdin.close()
        await _exit_code(process)
    finally:
        with anyio.CancelScope(shield=True):
            await sandbox.close()


async def _write(process: Process, messages: ObjectReceiveStream[SessionMessage]) -> None:
    async for sent in messages:
        line = sent.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        # When the server has gone, the reader says why.
        with suppress(OSError):
            process.stdin.write(line.encode())
            await process.stdin.drain()


async def _read(process: Process, messages: ObjectSendStream[SessionMessage | Exception]) -> None:
    strays = 0
    async for line in _lines(process.stdout):
        message = _parsed(line)
        answers = isinstance(message, types.JSONRPCResponse | types.JSONRPCError)
        notice = message.method if isinstance(message, types.JSONRPCNotification) else None
        strays = 0 if answers or notice == _PROGRESS else strays + 1
        if strays > MOST_STRAY_LINES:
            raise ServerError(f"it wrote more than {MOST_STRAY_LINES:,} lines without an answer")
        if message is not None and notice in (None, *_HEARD):
            with suppress(anyio.BrokenResourceError):
                await messages.send(SessionMessage(message))
    code = await _exit_code(process)
    ended = "it closed its output" if code is None else f"it exited with code {code}"
    said = one_line(process.stderr_tail()[-300:], 300)
    raise ServerExitedError(f"{ended}: {said}" if said else ended)


async def _lines(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    pending = bytearray()
    while chunk := await stream.read(2**16):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(pending + end)
            pending.clear()
        pending += rest
        if len(pending) > MOST_BYTES:
            raise ServerError(f"it sent a message of more than {MOST_BYTES:,} bytes")


def _parsed(line: bytes) -> types.JSONRPCMessage | None:
    """None for a banner or a log line, which many servers print."""
    try:
        text = line.decode(errors="replace")
        return types.jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValueError:
        return None


async def _exit_code(process: Process) -> int | None:
    with anyio.move_on_after(_EXIT_SECONDS):
        return await process.wait()
    return None
