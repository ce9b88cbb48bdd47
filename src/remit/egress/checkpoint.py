"""What one delegation may send, by which way, and with which credentials."""

import os
import time
from collections.abc import Sequence

from remit.core.text import one_line
from remit.egress.credentials import Credential
from remit.egress.ledger import Ledger
from remit.egress.machine import EgressError
from remit.egress.ways import NotPublicError, Way, way_to
from remit.policy import hosts
from remit.policy.actions import Exchange
from remit.policy.decision import Policy
from remit.policy.network import NetworkPolicy, Passage
from remit.policy.routes import REGISTRIES, Route

_LONGEST_TEXT = 300
_WAY_SECONDS = 30


class RefusedError(EgressError):
    """The grant does not allow it."""


class Checkpoint:
    def __init__(self, policy: Policy, ledger: Ledger) -> None:
        self._ledger, self.note = ledger, ledger.note
        routes = policy.grant.sandbox.routes
        self.credentials = {
            route: Credential(name, os.environ.get(name, "").strip(), variable=name)
            for route in routes
            if (name := route.credential)
        }
        self.variables: dict[str, str] = {}
        self._registries: dict[Route, Credential | None] = {}
        if Route(REGISTRIES) in routes:
            from remit.egress.registries import SETTINGS, registries

            self._registries = registries(policy)
            self.credentials |= {route: one for route, one in self._registries.items() if one}
            self.variables |= SETTINGS
        self.variables |= {
            c.variable: c.placeholder for c in self.credentials.values() if c.variable
        }
        named = (route for route in routes if route.host != REGISTRIES)
        self.policy = NetworkPolicy((*named, *self._registries), policy.grant.barred_hosts)
        self._ways: dict[tuple[str, bool], tuple[float, Way]] = {}

    async def way(self, passage: Passage, scheme: str, port: int, *, direct: bool) -> Way:
        """The way for what the policy has decided on. Raises RefusedError if it may not pass."""
        host = passage.asked.host
        if not passage.routes:
            raise await self._refusal(passage)
        origin = f"{scheme}://{hosts.in_url(host)}:{port}"
        named = any(route.names(host) for route in passage.routes)
        until, way = self._ways.get(key := (origin, named), (0, None))
        if way is None or direct or until < time.monotonic():
            try:
                way = await way_to(origin, public_only=not named, direct=direct)
            except NotPublicError as error:
                reason = f"{error}, and sandbox.network does not spell out its name"
                raise await self._refusal(passage._replace(routes=(), reason=reason)) from None
            if not direct:
                self._ways[key] = time.monotonic() + _WAY_SECONDS, way
        return way

    async def _refusal(self, passage: Passage) -> RefusedError:
        await self.record(passage._replace(routes=()))
        fix = f"; the line to add there is '- {passage.needs}'" if passage.needs else ""
        return RefusedError(passage.reason + fix)

    async def record(self, passage: Passage, carried: Sequence[Route] = ()) -> None:
        """Call this before it leaves. `carried` are the routes whose credentials went with it."""
        route = next(iter((*carried, *passage.routes)), None)
        asked, needs, rule = passage.asked, passage.needs, route and str(route)
        credential = ", ".join(dict.fromkeys(str(each.credential) for each in carried)) or None
        if route in self._registries:
            asked, needs, rule = asked._replace(path=None), Route(REGISTRIES), REGISTRIES
        exchange = Exchange(_short(asked), rule, needs and str(needs), credential)
        await self._ledger.add(exchange, sends=bool(route and needs and needs.sends))


def _short(route: Route) -> str:
    return one_line(str(route), _LONGEST_TEXT)
