"""The decision on what a command sends: may this connection, or this request, leave?"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from remit.policy import commands, hosts
from remit.policy.reading import HttpRequest, disguise, only_reads
from remit.policy.routes import METHODS, READ, Route, normal_escapes

_NOT_ALLOWED = "sandbox.network does not allow {}"
_PLAIN_PATH = re.compile(r"[^*]{1,1000}")
_DECODINGS = 4
# A name that could climb out of its folder, or that holds what is not text.
_UNCLEAR = re.compile(r"^\s*\.[.\s]*$|[\0-\x1f\ufffd]")


class Passage(NamedTuple):
    """The `routes` that allow what was `asked`. If none does, `reason` says why.

    `needs` is a narrow route that allows it, unless no route should.
    """

    asked: Route
    needs: Route | None
    routes: tuple[Route, ...] = ()
    reason: str = ""


class NetworkPolicy(NamedTuple):
    """`barred` are the scopes of deny and ask rules on WebFetch. A request cannot wait."""

    routes: Sequence[Route]
    barred: Sequence[str] = ()

    def connection(self, host: str, port: int) -> Passage:
        """The routes that lead to a `hosts.normal` host."""
        usual = port in (80, 443) and not hosts.is_local(host)
        asked = Route(host, None if usual else port)
        for scope in self.barred:
            if hosts.matches(hosts.pattern_of(scope), host):
                return Passage(asked, None, reason=f"a rule on WebFetch({scope}) bars {host}")
        routes = tuple(route for route in self.routes if route.reaches(host, port))
        return Passage(asked, asked, routes, "" if routes else _NOT_ALLOWED.format(asked))

    def request(self, request: HttpRequest) -> Passage:
        """The routes that allow a request whose path is a `normal_path`."""
        reached = self.connection(request.host, request.port)
        asked = reached.asked._replace(method=request.method, path=request.path)
        if not reached.needs:
            return reached._replace(asked=asked)
        trick, reads = disguise(request), only_reads(request)
        if not trick and not _is_clear(request.path):
            doubt = ", which a server could read as another path"
        else:
            doubt = f" with {trick}" if trick else ""
        routes = tuple(
            route
            for route in reached.routes
            if route.takes_anything or (not trick and _allows(route, request, reads))
        )
        if doubt:
            needs = reached.needs if routes else None
        elif reads:
            needs = reached.asked._replace(method=READ)
        else:
            spelt = request.method in METHODS and _PLAIN_PATH.fullmatch(request.path)
            needs = asked if spelt else reached.needs
        return Passage(asked, needs, routes, "" if routes else _NOT_ALLOWED.format(asked) + doubt)


def needs_inspection(routes: Sequence[Route]) -> bool:
    """Whether the requests on a connection that `routes` allow must each be looked at."""
    return any(r.credential for r in routes) or not any(r.takes_anything for r in routes)


def normal_path(path: str) -> str:
    """The path that is both judged and sent: each escape in one spelling, and no `.` or `..`."""
    names: list[str] = []
    written = normal_escapes(path).split("/")[1:]
    for name in written:
        if name == "..":
            del names[-1:]
        elif name != ".":
            names.append(name)
    return "/" + "/".join(names + [""] * (written[-1:] in (["."], [".."])))


def _allows(route: Route, request: HttpRequest, reads: bool) -> bool:
    if route.path and not _covers(route.path, request.path):
        return False
    return route.method in (None, READ, request.method) and (reads or route.sends)


def _covers(pattern: str, path: str) -> bool:
    """Servers differ on what they decode before they route, so each reading must match."""
    pairs = zip(_readings(pattern), _readings(path), strict=True)
    return _is_clear(path) and all(_matches(globs, names) for globs, names in pairs)


def _is_clear(path: str) -> bool:
    return not any(_UNCLEAR.search(name) for names in _readings(path) for name in names)


def _readings(path: str) -> list[list[str]]:
    """The names in `path` as it stands, fully decoded, and then also without parameters."""
    decoded = path
    for _ in range(_DECODINGS):
        decoded = unicodedata.normalize("NFKC", unquote(decoded)).replace("\\", "/")
    trimmed = re.sub(r";[^/]*|[?#].*", "", decoded, flags=re.DOTALL)
    return [[name for name in text.split("/") if name] for text in (path, decoded, trimmed)]


def _matches(globs: list[str], names: list[str]) -> bool:
    """`*` stays within a name, and `**` is any number of names. This never backtracks."""
    ends = {0}
    for glob in globs:
        if glob == "**":
            ends = set(range(min(ends), len(names) + 1)) if ends else ends
        else:
            ends = {at + 1 for at in ends if at < len(names) and commands.matches(glob, names[at])}
    return len(names) in ends
