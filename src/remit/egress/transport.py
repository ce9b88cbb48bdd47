"""Checked ways for libraries that are built on httpx2, such as `mcp`."""

import httpx2

from remit.egress.machine import EgressError, tls_context
from remit.egress.ways import way_to


class CheckedTransport(httpx2.AsyncBaseTransport):
    """For a server at the URL `named`, which may send its client on to others, as OAuth does.

    Only a server that is on an inner network itself may send it to one.
    """

    def __init__(self, named: str) -> None:
        self._named = httpx2.URL(named)
        self._pools: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        try:
            trusted = url.host == self._named.host
            trusted = trusted or (await way_to(str(self._named), public_only=False)).inner
            way = await way_to(str(url), public_only=not trusted)
            # A pool for each origin, since a pool knows its connections only by their address.
            if (origin := (url.scheme, url.netloc)) not in self._pools:
                self._pools[origin] = _pool(way.proxy)
        except EgressError as error:
            raise httpx2.ConnectError(str(error)) from None
        pool = self._pools[origin]
        if way.proxy:
            return await pool.handle_async_request(request)
        for address in way.addresses[:-1]:
            try:
                return await pool.handle_async_request(_sent_to(address, request))
            except httpx2.ConnectError:
                continue
        return await pool.handle_async_request(_sent_to(way.addresses[-1], request))

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


def _pool(proxy: str | None) -> httpx2.AsyncHTTPTransport:
    context = tls_context()
    if not proxy:
        return httpx2.AsyncHTTPTransport(context)
    # Left to itself, httpx2 would check a proxy's certificate against other authorities.
    for_proxy = context if httpx2.URL(proxy).scheme == "https" else None
    return httpx2.AsyncHTTPTransport(context, proxy=httpx2.Proxy(proxy, ssl_context=for_proxy))


def _sent_to(address: str, request: httpx2.Request) -> httpx2.Request:
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
    )
