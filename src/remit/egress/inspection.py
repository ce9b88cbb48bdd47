"""Requests that are looked at one by one: each is judged, given its credential, and sent on."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from aiohttp import ClientResponse, StreamReader, web
from multidict import CIMultiDict
from yarl import URL

from remit.egress.checkpoint import Checkpoint, RefusedError
from remit.egress.client import LONGEST_HEADER, Client
from remit.egress.credentials import ReplyMask, spellings
from remit.egress.machine import EgressError
from remit.policy import hosts
from remit.policy.network import Passage, normal_path
from remit.policy.reading import HttpRequest, bytes_to_judge
from remit.policy.routes import Route

Place = tuple[str, int]
# These are about one connection, or would send the client past the proxy.
_NOT_PASSED_ON = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("host", "proxy-authorization", "proxy-authenticate", "proxy-connection", "alt-svc"),
}
# What a command sends must not write to Remit's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class _Connection(web.Server):
    """The server of one connection."""

    ended: asyncio.Event

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self.ended.set()


class Inspector:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._client = Client()
        self._secrets = {
            route: spellings(one.value) | spellings((one.header or "").rpartition(" ")[2])
            for route, one in checkpoint.credentials.items()
        }

    async def serve(
        self, client: socket.socket, place: Place | None, context: ssl.SSLContext | None
    ) -> None:
        """Every request goes to `place`, whatever it says. Without one, each names its own."""
        server = _Connection(
            partial(self._answer, place),
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )
        server.ended = asyncio.Event()
        loop = asyncio.get_running_loop()
        try:
            transport, _ = await loop.connect_accepted_socket(server, client.dup(), ssl=context)
        except ssl.SSLError:
            self._checkpoint.note(
                f"a program ended TLS with {place and place[0]}; it must speak HTTP/1.1, and "
                "trust the authorities in $SSL_CERT_FILE"
            )
            return
        try:
            await server.ended.wait()
        finally:
            # Early releases of Python 3.11 raise if a TLS transport has already been closed twice.
            with suppress(AttributeError):
                transport.abort()

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _answer(self, place: Place | None, incoming: web.BaseRequest) -> web.StreamResponse:
        reply = web.StreamResponse()
        try:
            await self._forward(place, incoming, reply)
        except EgressError as error:
            if incoming.transport and not incoming.transport.is_closing():
                self._checkpoint.note(str(error))
            if not reply.prepared:
                status = 403 if isinstance(error, RefusedError) else 502
                return web.Response(status=status, text=f"{error}\n")
            # The client must not take half a body for the whole.
            if incoming.transport:
                incoming.transport.abort()
        return reply

    async def _forward(
        self, place: Place | None, incoming: web.BaseRequest, reply: web.StreamResponse
    ) -> None:
        scheme, host, port = _destination(place, incoming)
        headers = CIMultiDict(
            h for h in incoming.headers.items() if h[0].lower() not in _NOT_PASSED_ON
        )
        path, query = normal_path(incoming.rel_url.raw_path), incoming.rel_url.raw_query_string
        judged = {name.lower(): ", ".join(headers.getall(name)) for name in headers}
        body, whole = await _start_of_body(incoming, bytes_to_judge(incoming.method, judged))
        passage = self._checkpoint.policy.request(
            HttpRequest(incoming.method, host, port, path, query, judged, body, whole)
        )
        way = await self._checkpoint.way(passage, scheme, port, direct=False)
        if incoming.headers.get("Upgrade", "").lower() == "websocket":
            raise EgressError(
                f"a WebSocket cannot be inspected, so it needs the route {host} alone"
            )
        private = scheme == "https" or hosts.is_local(host)
        carried, secrets = self._add_credentials(passage, headers, private=private)
        # A host that has been given a credential may repeat it in any later reply.
        secrets = secrets.union(*(s for r, s in self._secrets.items() if r.reaches(host, port)))
        if scheme == "http":
            # The machine's proxy may answer this itself, with a page that quotes its own login.
            secrets |= spellings(way.login.removeprefix("Basic "))
        if secrets:
            _ask_for_whole_text(headers)
        url = URL.build(
            scheme=scheme,
            host=hosts.in_url(host),
            port=port,
            path=path,
            query_string=query,
            encoded=True,
        )
        data = (body or None) if whole else _whole_body(body, incoming.content)
        await self._checkpoint.record(passage, carried)
        async with self._client.request(
            incoming.method, url, way, headers=headers, data=data, auto_decompress=bool(secrets)
        ) as response:
            mask = ReplyMask(secrets)
            _copy_head(response, reply, mask if secrets else None)
            await reply.prepare(incoming)
            async for chunk in response.content.iter_any():
                await reply.write(mask.feed(chunk))
                if mask.has_masked:
                    self._checkpoint.note(f"{host} repeated a credential, which is masked with *")
            await reply.write_eof(mask.rest())

    def _add_credentials(
        self, passage: Passage, headers: CIMultiDict[str], *, private: bool
    ) -> tuple[list[Route], set[bytes]]:
        """The routes whose credentials are now in `headers`, and the spellings to be masked."""
        known, asked = self._checkpoint.credentials, passage.asked
        added: dict[str, str] = {}
        carried: list[Route] = []
        for route in sorted(known.keys() & passage.routes, key=lambda r: -len(r.path or "")):
            real = known[route].headers_for(asked.path or "", headers.items())
            if not real or real.keys() & added.keys():
                continue
            if flaw := known[route].flaw:
                raise EgressError(flaw)
            if not private:
                raise EgressError(f"{route.credential} is sent only over TLS; use https://")
            added |= real
            carried.append(route)
        headers.update(added)
        for credential in known.values():
            if any(credential.placeholder in text for text in headers.values()):
                self._checkpoint.note(f"{asked} was sent without {credential.name}")
        return carried, set[bytes]().union(*(spellings(t.split()[-1]) for t in added.values()))


def _destination(place: Place | None, incoming: web.BaseRequest) -> tuple[str, str, int]:
    if incoming.method != "CONNECT":
        if place:
            return "https" if incoming.protocol.ssl_context else "http", *place
        with suppress(ValueError):
            # aiohttp's own `url` would turn https:// into http://.
            url = URL(incoming.raw_path, encoded=True)
            host = hosts.normal(url.raw_host or "")
            if url.scheme in ("http", "https") and hosts.is_plain(host) and url.port:
                return url.scheme, host, url.port
    raise RefusedError("the proxy takes only requests for http:// and https:// at a plain host")


async def _start_of_body(incoming: web.BaseRequest, most: int) -> tuple[bytes, bool]:
    """As much of the body as the policy looks at, and whether that is all of it."""
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.transport:
        incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    while len(body) <= most and (chunk := await incoming.content.readany()):
        body += chunk
    return bytes(body), len(body) <= most


async def _whole_body(start: bytes, rest: StreamReader) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest.iter_any():
        yield chunk


def _ask_for_whole_text(headers: CIMultiDict[str]) -> None:
    """A mask would miss a secret in a range that cuts it, or under an unknown compression."""
    compressed = "gzip" in headers.get("Accept-Encoding", "")
    headers["Accept-Encoding"] = "gzip" if compressed else "identity"
    for name in ("Range", "If-Range", "Request-Range", "Accept-Charset"):
        headers.popall(name, None)


def _copy_head(response: ClientResponse, reply: web.StreamResponse, mask: ReplyMask | None) -> None:
    """With a `mask`, the body is passed on decompressed."""
    dropped = set(_NOT_PASSED_ON)
    if mask:
        dropped.add("accept-ranges")
        encoding = ",".join(response.headers.getall("Content-Encoding", ["identity"])).lower()
        if encoding in ("gzip", "deflate"):
            dropped |= {"content-encoding", "content-length"}
        elif encoding != "identity":
            raise EgressError(f"{response.url.host} compressed a reply in a way not asked for")
    shown = mask.in_text if mask else str
    reply.set_status(response.status, shown(response.reason or ""))
    for name, text in response.headers.items():
        if name.lower() not in dropped:
            reply.headers.add(shown(name), shown(text))
