"""One delegation's network: its own localhost, and the ways out of it that its grant names."""

import asyncio
import os
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from remit.egress import machine
from remit.egress.checkpoint import Checkpoint
from remit.egress.doors import answer_lookups, doors_of
from remit.egress.ledger import Ledger
from remit.egress.proxy import Proxy
from remit.policy import hosts
from remit.policy.decision import Policy
from remit.policy.network import needs_inspection
from remit.sandbox.host.localhost import Localhost
from remit.sandbox.profile import LOOPBACK, Launch, Node

# The first lies above the ports that the kernel hands out by itself.
_PROXY_DOOR, _NAME_SERVER_DOOR = (LOOPBACK, 61080), (LOOPBACK, 53)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
    *("DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
)
_Handler = Callable[[socket.socket], Awaitable[None]]


class Connected(NamedTuple):
    """How to start a process that is on the network."""

    launch: Launch
    descriptor: int | None
    variables: dict[str, str]


class Network:
    """Nothing is made until a process needs it. `folder` is one that no command can change."""

    def __init__(self, policy: Policy, folder: str) -> None:
        self._policy, self._folder = policy, folder
        self.ledger = Ledger()
        self._checkpoint: Checkpoint | None = None
        self._proxy: Proxy | None = None
        self._bundle = ""
        self._opened: dict[str, tuple[Localhost, dict[str, str]]] = {}

    async def connect(self, launch: Launch) -> Connected:
        if launch.backend is None:
            return Connected(launch, None, {})
        if launch.backend not in self._opened:
            self._opened[launch.backend] = localhost, variables = Localhost(), dict[str, str]()
            try:
                variables |= await self._open(localhost, launch)
            except BaseException:
                await self._opened.pop(launch.backend)[0].close()
                raise
        localhost, variables = self._opened[launch.backend]
        trees = (*launch.profile.trees, *([Node(self._bundle, "read")] if self._bundle else ()))
        profile = launch.profile._replace(trees=trees, loopback=localhost.loopback)
        return Connected(launch._replace(profile=profile), localhost.descriptor, variables)

    async def close(self) -> None:
        while self._opened:
            await self._opened.popitem()[1][0].close()
        await self.ledger.flush()
        if self._proxy:
            await self._proxy.aclose()
            with suppress(OSError):
                os.unlink(self._bundle)

    async def _open(self, localhost: Localhost, launch: Launch) -> dict[str, str]:
        """The variables that lead programs to the doors."""
        if not self._policy.grant.sandbox.network:
            await localhost.open(launch)
            return {}
        is_private = launch.backend != "seatbelt"
        if not (self._checkpoint and self._proxy):
            self._checkpoint = Checkpoint(self._policy, self.ledger)
            self._proxy = Proxy(self._checkpoint, "" if is_private else secrets.token_hex())
            self._bundle = await asyncio.to_thread(
                self._write_bundle, self._checkpoint, self._proxy
            )
        checkpoint, proxy = self._checkpoint, self._proxy
        doors, variables = _doors(checkpoint, proxy, is_private=is_private)
        await localhost.open(launch, list(doors))
        handlers = list(doors.values())
        localhost.serve(lambda door, client: handlers[door](client))
        login = f"remit:{proxy.password}@" if proxy.password else ""
        url = f"http://{login}{LOOPBACK}:{localhost.loopback.doors[0][1]}"
        own = [*sorted(hosts.LOCALHOST), "0.0.0.0", *localhost.loopback.addresses] * is_private
        # A name that is granted on every port is the host's, which only the proxy can reach.
        granted = {route.host for route in checkpoint.policy.routes if not route.port}
        settings = dict.fromkeys(_PROXY_VARIABLES, url)
        settings["no_proxy"] = ",".join(name for name in own if name not in granted)
        variables |= settings | {name.upper(): value for name, value in settings.items()}
        variables |= dict.fromkeys(_BUNDLE_VARIABLES, self._bundle)
        return variables | {"NODE_USE_ENV_PROXY": "1"} | checkpoint.variables

    def _write_bundle(self, checkpoint: Checkpoint, proxy: Proxy) -> str:
        """The machine's authorities, after Remit's own if any route needs it."""
        inspects = any(needs_inspection([route]) for route in checkpoint.policy.routes)
        certificates = [proxy.authority.certificate] if inspects else []
        certificates += machine.certificates()
        descriptor, path = tempfile.mkstemp(".pem", "authorities-", self._folder)
        with open(descriptor, "wb") as file:
            file.write(b"\n".join(certificates))
        return path


def _doors(
    checkpoint: Checkpoint, proxy: Proxy, *, is_private: bool
) -> tuple[dict[tuple[str, int], _Handler], dict[str, str]]:
    """Who answers at each door, the proxy first, and the variables that they need."""
    behind = doors_of(checkpoint.policy.routes)
    if not is_private:
        # These are the host's own ports, so nothing can be decided once they are open.
        routes = {d: checkpoint.policy.connection(host, d[1]).routes for d, host in behind.items()}
        behind = {
            door: host
            for door, host in behind.items()
            if host in hosts.LOCALHOST and not needs_inspection(routes[door])
        }
    doors: dict[tuple[str, int], _Handler] = {_PROXY_DOOR: proxy.attend}
    names = {
        host: door[0] for door, host in behind.items() if host not in (*hosts.LOCALHOST, door[0])
    }
    if names:
        doors[_NAME_SERVER_DOOR] = partial(answer_lookups, names)
    for door, host in behind.items():
        doors.setdefault(door, partial(proxy.attend_for, host, door[1]))
    # This makes the C library ask over TCP, which is all that Landlock can carry.
    return doors, {"RES_OPTIONS": "use-vc"} if names else {}
