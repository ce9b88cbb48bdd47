"""Requests to a server that Remit speaks to itself. Each answer is read as JSON objects."""

import codecs
import json
import resource
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress

import aiohttp
from pydantic_core import PydanticSerializationError, to_json
from sseclient import SSEClient

from remit.core.text import encodable
from remit.core.values import JsonObject
from remit.egress.machine import proxy_for, tls_context
from remit.models.hosted.endpoints import Endpoint
from remit.models.hosted.patience import asked_wait
from remit.models.wire.common import ErrorReply, NoReply, UnreadableReply, object_of

CONNECT_SECONDS = 30
SILENCE_SECONDS = 600
_MOST_CONNECTIONS = 16384
_LONGEST_ERROR = 64_000
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_EVENT_ENDS = (b"\n\n", b"\n\r\n")
_LINE_ENDS = (b"\n",)


class Server:
    """With `queues`, a request may wait its turn there in silence for any length of time."""

    def __init__(
        self,
        endpoint: Endpoint,
        environment: Mapping[str, str],
        *,
        queues: bool = False,
        keeps_connections: bool = True,
    ) -> None:
        self._endpoint = endpoint
        headers = {"Content-Type": "application/json"}
        if endpoint.key:
            headers["Authorization"] = f"Bearer {endpoint.key}"
        proxy, context = way_out(str(endpoint), environment)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=room_for_connections(), force_close=not keeps_connections, ssl=context or True
            ),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(
                sock_connect=CONNECT_SECONDS, sock_read=None if queues else SILENCE_SECONDS
            ),
            proxy=proxy,
        )

    async def ask(
        self,
        path: str,
        body: JsonObject | None = None,
        take: Callable[[JsonObject], None] = lambda _: None,
        *,
        by_line: bool = False,
    ) -> JsonObject | None:
        """GET, or POST `body`. Gives the answer if it is one object, and None if it is a stream.

        `take` gets each object of a stream of events, or with `by_line` each line, as it arrives.
        Raises ErrorReply, NoReply or UnreadableReply, less the causes, which hold the key.
        """
        method, data = ("GET", None) if body is None else ("POST", _dump(body))
        url = self._endpoint.join(path)
        try:
            async with self._session.request(method, url, data=data, allow_redirects=False) as got:
                if got.status != 200:
                    said = (await got.read())[:_LONGEST_ERROR].decode(errors="replace")
                    raise ErrorReply(said, got.status, asked_wait(got.headers))
                if not by_line and got.content_type != "text/event-stream":
                    return _read_whole(await got.read(), take)
                ends, split = (_LINE_ENDS, _lines) if by_line else (_EVENT_ENDS, _events)
                async for block in _blocks(got, ends):
                    for text in split(block):
                        take(_parse(text))
                return None
        except (aiohttp.ClientError, OSError) as error:
            raise NoReply(error) from None

    async def close(self) -> None:
        await self._session.close()


def _read_whole(body: bytes, take: Callable[[JsonObject], None]) -> JsonObject | None:
    """Some servers do not stream when asked to, and some that do mislabel it."""
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if body.startswith(b"<"):
        raise UnreadableReply("it is a web page")
    if not body.startswith(_EVENT_STARTS):
        return _parse(body)
    for text in _events(body):
        take(_parse(text))
    return None


async def _blocks(response: aiohttp.ClientResponse, ends: Iterable[bytes]) -> AsyncIterator[bytes]:
    """The body, in pieces that each close with one of `ends`, but for the last."""
    held = b""
    async for piece in response.content.iter_any():
        held += piece
        start = max(len(held) - len(piece) - 2, 0)
        found = [at + len(end) for end in ends if (at := held.rfind(end, start)) >= 0]
        if found:
            block, held = held[: max(found)], held[max(found) :]
            yield block
    if held:
        yield held


def _lines(block: bytes) -> Iterable[str | bytes]:
    return filter(bytes.strip, block.splitlines())


def _events(block: bytes) -> Iterable[str | bytes]:
    events = SSEClient([block]).events()
    return [event.data for event in events if event.data not in ("", "[DONE]")]


def _parse(text: str | bytes) -> JsonObject:
    try:
        value = object_of(json.loads(text))
    except (ValueError, RecursionError):
        raise UnreadableReply("it is not JSON") from None
    if value.get("error"):
        raise ErrorReply({"error": value["error"]})
    return value


def _dump(body: JsonObject) -> bytes:
    try:
        return to_json(body, inf_nan_mode="null")
    except PydanticSerializationError:
        # A lone surrogate, as in a file name that is not UTF-8. Providers reject even its escape.
        return encodable(json.dumps(body, ensure_ascii=False, default=str)).encode()


def way_out(url: str, environment: Mapping[str, str]) -> tuple[str | None, ssl.SSLContext | None]:
    """The machine's proxy for `url`, and its certificate authorities if they are needed."""
    proxy = proxy_for(url, environment)
    is_secure = any(each.startswith("https:") for each in (url, proxy or ""))
    return proxy, tls_context(environment) if is_secure else None


def room_for_connections() -> int:
    """Half of the files that the process may open, after raising that limit as far as is useful."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_CONNECTIONS
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return _MOST_CONNECTIONS
    with suppress(OSError, ValueError):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    return soft // 2
