"""HTTP requests that take a checked way, with nothing ambient: no cookies, netrc or redirects."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from remit.core.text import one_line
from remit.egress.machine import EgressError, tls_context
from remit.egress.ways import CONNECT_SECONDS, Way

LONGEST_HEADER = 2**16


class _Checked(AbstractResolver):
    """Answers only with the addresses of ways that have been checked."""

    def __init__(self) -> None:
        self.addresses: dict[str | None, tuple[str, ...]] = {}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self.addresses[host]
        ]

    async def close(self) -> None:
        self.addresses.clear()


class Client:
    """It keeps connections open until it is closed."""

    def __init__(self) -> None:
        self._checked = _Checked()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=self._checked, use_dns_cache=False, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            max_field_size=LONGEST_HEADER,
        )

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, way: Way, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`options` are aiohttp's. A failure, also while the body is read, is an EgressError."""
        host, first = url.raw_host, URL(way.proxy) if way.proxy else url
        self._checked.addresses[first.raw_host] = way.addresses
        if "https" in (url.scheme, first.scheme):
            options["ssl"] = tls_context()
        try:
            async with self._session.request(
                method, url, proxy=way.proxy, allow_redirects=False, **options
            ) as response:
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "it is not valid")
            raise EgressError(
                f"the certificate of {host} was refused: {why}; "
                "name your company's authority in SSL_CERT_FILE"
            ) from None
        except aiohttp.ClientConnectorError as error:
            to = f"{host} through the machine's proxy" if way.proxy else host
            why = one_line(str(error.os_error), 200)
            raise EgressError(f"cannot connect to {to}: {why}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise EgressError(f"the machine's proxy answered {error.status} for {host}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # The text of these errors can repeat the request, key included.
            raise EgressError(f"{host} sent a broken response ({type(error).__name__})") from None

    async def aclose(self) -> None:
        await self._session.close()
