"""The way to a host: the addresses that were checked, or the machine's proxy."""

import asyncio
import socket
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from remit.egress.credentials import basic
from remit.egress.machine import EgressError, proxy_for
from remit.policy import addresses, hosts

CONNECT_SECONDS = 30


class NotPublicError(EgressError):
    """The host is not on the public internet, and no rule spells out its name."""


class Way(NamedTuple):
    """`addresses` are those of the `proxy`, if there is one. Nothing else may be connected to.

    `inner` says that the host is not on the public internet.
    """

    addresses: tuple[str, ...]
    proxy: str | None = None
    inner: bool = False

    @property
    def login(self) -> str:
        """The Proxy-Authorization that the proxy gets, if its URL has a login."""
        parts = urlsplit(self.proxy or "")
        return (
            basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else ""
        )


async def way_to(url: str, *, public_only: bool, direct: bool = False) -> Way:
    """A name is looked up once, so one that then resolves differently gains nothing.

    A lookup is itself a message, so judge the name first. With `direct`, no proxy is used.
    """
    host = hosts.normal(urlsplit(url).hostname or "")
    proxy = None if direct else proxy_for(url)
    try:
        found = await _look_up(host)
    except EgressError:
        if not proxy:
            raise
        # Behind a proxy, often no outside name resolves. Then only the name can be judged.
        found = ()
    public = tuple(address for address in found if not addresses.refusal(address))
    kinds = [addresses.refusal(address) for address in found if address not in public]
    kind = kinds[0] if kinds else None if found else addresses.inner_name(host)
    # A proxy makes its own choice among the addresses, so all of them must be public.
    if kind and public_only and (proxy or not public):
        raise NotPublicError(f"{host} leads to {kind}")
    if proxy:
        return Way(await _look_up(urlsplit(proxy).hostname or ""), proxy, bool(kind))
    return Way(public) if public_only else Way(found, None, bool(kind))


async def _look_up(host: str) -> tuple[str, ...]:
    with suppress(OSError):
        found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        return tuple(dict.fromkeys(str(address[0]) for *_, address in found))
    raise EgressError(f"cannot connect to {host}: its name does not resolve")
