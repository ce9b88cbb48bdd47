"""A route is one entry of `sandbox.network`: a host, and what may be sent to it."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from remit.core.errors import RemitError
from remit.core.text import closest
from remit.policy import hosts

READ = "READ"
METHODS = (READ, "GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
# It stands for routes that are read from the user's own settings when commands start.
REGISTRIES = "package-registries"

_ROUTE = re.compile(
    r"(?:(?P<method>\S+)\s+)??(?P<host>\[[^\]]*\]|[^\s/:]+|[0-9a-f:.]+)(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/\S*)?(?:\s+as\s+(?P<variable>[a-z_][a-z0-9_]*))?",
    re.IGNORECASE,
)
_NEEDLESS_ESCAPE = re.compile(r"%(2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)")


class Route(NamedTuple):
    """A part that is None is not limited. `credential` names the one that requests may carry."""

    host: str
    port: int | None = None
    method: str | None = None
    path: str | None = None
    credential: str | None = None

    def __str__(self) -> str:
        host = hosts.in_url(self.host) if self.port or self.path else self.host
        place = (f"{host}:{self.port}" if self.port else host) + (self.path or "")
        words = (self.method, place, self.credential and f"as {self.credential}")
        return " ".join(filter(None, words))

    @property
    def takes_anything(self) -> bool:
        return not (self.method or self.path)

    @property
    def sends(self) -> bool:
        return self.method not in (READ, "GET", "HEAD") and self.host != REGISTRIES

    def reaches(self, host: str, port: int) -> bool:
        return self.port in (None, port) and (self.names(host) or hosts.matches(self.host, host))

    def covers(self, other: "Route") -> bool:
        """Whether this surely allows all that `other` does, with its credential."""
        stem = self.path[:-2] if self.path and self.path.endswith("/**") else None
        return (
            hosts.matches(self.host, other.host)
            and self.port in (None, other.port)
            and (self.method in (None, other.method) or (self.method == READ and not other.sends))
            and (
                self.path in (None, other.path) or bool(stem and f"{other.path}/".startswith(stem))
            )
            and other.credential in (None, self.credential)
        )

    def names(self, host: str) -> bool:
        """Whether it spells out `host`. A port of this machine is one, under any of its names."""
        return host == self.host or (bool(self.port) and {host, self.host} <= hosts.LOCALHOST)


@lru_cache(maxsize=4096)
def parse_route(text: str) -> Route:
    """Raises RemitError for what is no route."""
    if "://" in text:
        raise _unreadable(text, "leave out the scheme")
    match = _ROUTE.fullmatch(text.strip())
    if not match or hosts.problem(f"domain:{match['host']}"):
        raise _unreadable(text, "write example.com, localhost:5432 or READ example.com/v1/**")
    if match["host"] in METHODS and not match["method"]:
        raise _unreadable(text, "name a host after the method")
    if match["path"] == "/" and not match["method"]:
        raise _unreadable(text, f"for every path, write {match['host']}/** or leave out the slash")
    method, port = match["method"] and match["method"].upper(), match["port"] and int(match["port"])
    if method and method not in METHODS:
        guess = closest(method, METHODS)
        fix = f"did you mean {guess}?" if guess else f"start with one of {', '.join(METHODS)}"
        raise _unreadable(text, fix)
    if port is not None and not 0 < int(port) < 2**16:
        raise _unreadable(text, "a port is a number from 1 to 65535")
    path = None if match["path"] in (None, "/**") else normal_escapes(match["path"])
    if path and (re.search("[?#]", match["path"]) or {".", ".."} & set(path.split("/"))):
        raise _unreadable(text, "its path cannot hold a query, a fragment, '.' or '..'")
    route = Route(hosts.normal(match["host"]), port or None, method, path, match["variable"])
    if route.host == REGISTRIES and route != Route(REGISTRIES):
        raise _unreadable(text, f"write {REGISTRIES} alone")
    if route.host == "*" and route.credential:
        raise _unreadable(text, "name the host that may have the credential")
    if route.credential and hosts.is_local(route.host) and not route.port:
        # No certificate says who listens there, and it could be the agent's own server.
        raise _unreadable(text, "name the port of this machine that may have the credential")
    return route


def normal_escapes(path: str) -> str:
    """`path` with the one spelling of each character that means the same to every server."""
    escaped = quote(path, safe="/%!$&'()*+,;=:@", errors="surrogateescape")
    escaped = re.sub(r"%(?:([0-9A-Fa-f]{2}))?", lambda m: f"%{(m[1] or '25').upper()}", escaped)
    return _NEEDLESS_ESCAPE.sub(lambda match: chr(int(match[1], 16)), escaped)


def _unreadable(text: str, fix: str) -> RemitError:
    return RemitError(f"'{text}' in sandbox.network is not a host or a route; {fix}")
