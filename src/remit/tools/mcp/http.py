"""MCP's streamable HTTP transport, with the server's credentials and a limit on size."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import httpx2
from mcp.client.streamable_http import streamable_http_client

from remit.fleet.values import McpServer
from remit.tools.mcp.connection import MOST_BYTES, ServerError, UnauthorisedError
from remit.tools.mcp.logins import Login, http_client

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams


@asynccontextmanager
async def remote(
    server: McpServer, state: str, sent: dict[str, str]
) -> AsyncIterator["TransportStreams"]:
    """`sent` gains each credential that the server is given, with the name that masks it."""
    assert server.url
    headers = {header: _value(name, sent) for header, name in server.headers_env.items()}
    if server.token_env:
        headers["Authorization"] = f"Bearer {_value(server.token_env, sent)}"
    login = None if server.sends_authorization else Login(server, state)

    async def inspect(response: httpx2.Response) -> None:
        if response.status_code == 401 and not login:
            raise UnauthorisedError("it answered with HTTP status 401; give it a valid token")
        if response.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise ServerError("it compressed a response, although asked not to")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Limited(response.stream)

    async with http_client(server.url) as client:
        # Uncompressed, so that the limit on bytes received is also one on memory.
        client.headers.update(headers | {"Accept-Encoding": "identity"})
        client.timeout = httpx2.Timeout(None)
        client.event_hooks["response"].append(inspect)
        if login:
            client.auth = login.auth(sent)
        async with streamable_http_client(
            server.url, http_client=client, max_sse_event_size=MOST_BYTES
        ) as streams:
            yield streams


def _value(variable: str, sent: dict[str, str]) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ServerError(f"the variable {variable} holds no token")
    # A server may repeat `Bearer TOKEN` without its first word.
    sent[value.split()[-1]] = variable
    return value


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MOST_BYTES:
                raise ServerError(f"it sent a message of more than {MOST_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
