"""One GET request, within limits of time and size."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

import aiohttp
from yarl import URL

from remit.egress.client import Client
from remit.egress.machine import EgressError
from remit.egress.ways import NotPublicError, way_to
from remit.policy import hosts
from remit.tools.tool import ToolError
from remit.tools.web.urls import host_of

MOST_BYTES = 5_000_000
SECONDS = 30

_HEADERS = {"User-Agent": "Remit", "Accept-Encoding": "gzip, deflate"}


@dataclass(frozen=True, slots=True)
class Response:
    """`body` is decompressed, and is read only on success. `cut` says that there was more.

    `internal` says that it came from an address outside the public internet.
    """

    status: int
    location: str | None
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    internal: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


@asynccontextmanager
async def deadline(host: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(SECONDS):
            yield
    except TimeoutError:
        raise ToolError(f"{host} did not finish within the limit of {SECONDS} seconds") from None


async def get(url: URL, headers: Mapping[str, str], *, public_only: bool) -> Response:
    """Call it within a `deadline`."""
    try:
        way = await way_to(str(url), public_only=public_only)
        async with (
            aclosing(Client()) as client,
            client.request("GET", url, way, headers={**_HEADERS, **headers}) as response,
        ):
            return await _read(response, internal=way.inner)
    except NotPublicError as error:
        rule = f"WebFetch(domain:{hosts.in_url(host_of(url))})"
        raise ToolError(f"refused: {error}; only the rule {rule} can allow that") from None
    except EgressError as error:
        raise ToolError(str(error)) from None


async def _read(response: aiohttp.ClientResponse, *, internal: bool) -> Response:
    body = bytearray()
    if 200 <= response.status < 300:
        while len(body) <= MOST_BYTES and (chunk := await response.content.read(2**16)):
            body += chunk
    return Response(
        response.status,
        response.headers.get("Location"),
        response.content_type if "Content-Type" in response.headers else "",
        response.charset,
        bytes(body[:MOST_BYTES]),
        len(body) > MOST_BYTES,
        internal,
    )
