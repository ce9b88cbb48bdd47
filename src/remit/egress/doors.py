"""Where, on a delegation's own localhost, a program finds a granted port with no proxy setting."""

import asyncio
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from ipaddress import IPv4Address

from remit.policy import hosts
from remit.policy.routes import Route
from remit.sandbox.profile import LOOPBACK

_FOR_NAMES = IPv4Address("127.53.0.1")
_ADDRESS_RECORD, _ANSWERED, _NO_SUCH_NAME = b"\0\1\0\1", 0x8580, 0x8583


def doors_of(routes: Sequence[Route]) -> dict[tuple[str, int], str]:
    """The host behind each door. A port with a method or a path needs a proxy anyway, unless it is
    this machine's, for which many programs use none."""
    doors: dict[tuple[str, int], str] = {}
    names = list(dict.fromkeys(route.host for route in routes))
    for route in routes:
        host, port = route.host, route.port
        if port and host in hosts.LOCALHOST:
            doors.setdefault((LOOPBACK, port), host)
        elif port and (route.takes_anything or hosts.is_local(host)) and not {*"*:"} & {*host}:
            made_up = str(_FOR_NAMES + names.index(host))
            doors.setdefault((_known_address(host) or made_up, port), host)
    return doors


def _known_address(host: str) -> str | None:
    """The IPv4 address that a program finds for `host` without asking a name server."""
    lines = [[host, host]]
    with suppress(OSError), open("/etc/hosts", errors="replace") as file:
        lines += [line.partition("#")[0].lower().split() for line in file]
    for line in lines:
        with suppress(ValueError):
            if host in line[1:]:
                return str(IPv4Address(line[0]))
    return None


async def answer_lookups(addresses: Mapping[str, str], client: socket.socket) -> None:
    """A name server, over TCP, that knows `addresses` and asks nobody."""
    reader, writer = await asyncio.open_connection(sock=client.dup())
    with closing(writer):
        while True:
            query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            reply = _reply(query, addresses)
            writer.write(len(reply).to_bytes(2) + reply)
            await writer.drain()


def _reply(query: bytes, addresses: Mapping[str, str]) -> bytes:
    labels, at = [], 12
    while 12 <= at < min(len(query), 12 + 255) and query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
        at += 1 + query[at]
    address = addresses.get(".".join(labels).lower())
    record = b""
    if address and query[at + 1 : at + 5] == _ADDRESS_RECORD:
        record = (
            b"\xc0\x0c" + _ADDRESS_RECORD + struct.pack("!IH", 60, 4) + socket.inet_aton(address)
        )
    head = struct.pack("!5H", _ANSWERED if address else _NO_SUCH_NAME, 1, bool(record), 0, 0)
    return query[:2] + head + query[12 : at + 5] + record
