"""The only way out of a sandbox. It takes each connection, and tunnels it or has it inspected."""

import asyncio
import re
import socket
from contextlib import ExitStack, suppress
from functools import cached_property
from secrets import compare_digest
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from remit.egress.checkpoint import Checkpoint, RefusedError
from remit.egress.credentials import basic
from remit.egress.machine import EgressError, tls_context
from remit.egress.ways import CONNECT_SECONDS, Way
from remit.policy import hosts
from remit.policy.network import needs_inspection
from remit.sandbox.host.localhost import readable

if TYPE_CHECKING:
    from remit.egress.authority import Authority
    from remit.egress.inspection import Inspector

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_CONNECT = re.compile(rb"CONNECT (\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5}) HTTP/1\.[01]\r\n")
_AUTHORIZATION = re.compile(rb"\r\nproxy-authorization: *([^\r]*)", re.IGNORECASE)
_END_OF_HEAD, _LONGEST_HEAD = b"\r\n\r\n", 2**16
_TLS_HANDSHAKE = b"\x16"
_CHUNK = 2**18


class Proxy:
    """With a `password`, clients must give it, as others can reach the proxy's port too."""

    def __init__(self, checkpoint: Checkpoint, password: str = "") -> None:
        self._checkpoint = checkpoint
        self.password = password
        self._authorization = basic("remit", password).encode() if password else b""

    @cached_property
    def authority(self) -> "Authority":
        from remit.egress.authority import Authority

        return Authority()

    @cached_property
    def _inspector(self) -> "Inspector":
        from remit.egress.inspection import Inspector

        return Inspector(self._checkpoint)

    async def attend(self, client: socket.socket) -> None:
        """Serve a program that knows that it talks to a proxy."""
        head = await _peek_head(client)
        given = _AUTHORIZATION.search(head)
        if self._authorization and not (given and compare_digest(given[1], self._authorization)):
            client.recv(len(head))
            asking = '407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="Remit"'
            return await _answer(client, asking, "the proxy needs the password in HTTPS_PROXY")
        if not head.startswith(b"CONNECT "):
            return await self._inspector.serve(client, None, None)
        client.recv(len(head))
        named = _CONNECT.match(head)
        host, port = (hosts.normal(named[1].decode()), int(named[2])) if named else ("", 0)
        if not (hosts.is_plain(host) and 0 < port < 2**16):
            return await _answer(client, "400 Bad Request", "CONNECT needs a plain host and port")
        try:
            await self._carry(client, host, port, direct=False)
        except EgressError as error:
            self._checkpoint.note(str(error))
            refused = isinstance(error, RefusedError)
            await _answer(client, "403 Forbidden" if refused else "502 Bad Gateway", str(error))
        return None

    async def attend_for(self, host: str, port: int, client: socket.socket) -> None:
        """Serve a program that believes that it has connected to that port itself."""
        try:
            await self._carry(client, host, port, direct=True)
        except EgressError as error:
            self._checkpoint.note(str(error))

    async def _carry(self, client: socket.socket, host: str, port: int, *, direct: bool) -> None:
        """A `direct` client sent no CONNECT, and would not have used the machine's proxy."""
        loop, checkpoint = asyncio.get_running_loop(), self._checkpoint
        established = b"" if direct else b"HTTP/1.1 200 Connection established\r\n\r\n"
        passage = checkpoint.policy.connection(host, port)
        if passage.routes and needs_inspection(passage.routes):
            await loop.sock_sendall(client, established)
            secure = await _peek(client, 1) == _TLS_HANDSHAKE
            context = self.authority.context_for(host) if secure else None
            return await self._inspector.serve(client, (host, port), context)
        passage = passage._replace(routes=tuple(r for r in passage.routes if r.takes_anything))
        way = await checkpoint.way(passage, "https", port, direct=direct)
        await checkpoint.record(passage)
        answers, upstream = await _connect(way, host, port)
        with ExitStack() as opened:
            opened.callback(upstream.transport.abort)
            await loop.sock_sendall(client, established)
            reader, writer = await asyncio.open_connection(sock=client.dup(), limit=_CHUNK)
            opened.callback(writer.transport.abort)
            await asyncio.gather(_relay(reader, upstream), _relay(answers, writer))
        return None

    async def aclose(self) -> None:
        if inspector := self.__dict__.pop("_inspector", None):
            await inspector.aclose()


async def _peek(client: socket.socket, size: int) -> bytes:
    """The first bytes that have come, which stay there for the next reader."""
    await readable(client)
    return client.recv(size, socket.MSG_PEEK)


async def _peek_head(client: socket.socket) -> bytes:
    async with asyncio.timeout(CONNECT_SECONDS):
        while _END_OF_HEAD not in (data := await _peek(client, _LONGEST_HEAD)):
            if len(data) in (0, _LONGEST_HEAD):
                raise EOFError
            # The socket stays readable, so there is no event for the rest of the head.
            await asyncio.sleep(0.01)
    return data.partition(_END_OF_HEAD)[0] + _END_OF_HEAD


async def _answer(client: socket.socket, status: str, text: str) -> None:
    reply = f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{text}\n"
    await asyncio.get_running_loop().sock_sendall(client, reply.encode())


async def _connect(way: Way, host: str, port: int) -> Streams:
    for address in way.addresses:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(CONNECT_SECONDS):
                if way.proxy:
                    return await _through(way, address, f"{hosts.in_url(host)}:{port}")
                return await asyncio.open_connection(address, port, limit=_CHUNK)
    through = " through the machine's proxy" if way.proxy else ""
    raise EgressError(f"{host} did not answer on port {port}{through}")


async def _through(way: Way, address: str, target: str) -> Streams:
    parts = urlsplit(way.proxy or "")
    secure = parts.scheme == "https"
    reader, writer = await asyncio.open_connection(
        address,
        parts.port or (443 if secure else 80),
        ssl=tls_context() if secure else None,
        server_hostname=parts.hostname if secure else None,
        limit=_CHUNK,
    )
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
    if way.login:
        lines.append(f"Proxy-Authorization: {way.login}")
    try:
        writer.write("\r\n".join(lines).encode() + _END_OF_HEAD)
        status = (await reader.readuntil(_END_OF_HEAD))[9:12].decode("ascii", "replace")
        if status != "200":
            raise EgressError(f"the machine's proxy answered {status} for {target}")
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    # With no buffer, all has been sent by the time this returns.
    sink.transport.set_write_buffer_limits(0)
    try:
        while data := await source.read(_CHUNK):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():
            return sink.write_eof()
    except OSError:
        pass
    return sink.close()
