"""A program that tries to step outside an agent's routes.

Each host is moved to a server of the contract's own, and each credential is a dummy, so even a
broken proxy sends nothing anywhere.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, HTTPServer

from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.routes import READ, REGISTRIES, Route
from remit.policy.shell import Script
from remit.sandbox.profile import LOOPBACK, PYTHON
from remit.testing.contract.probes import STRANGER
from remit.testing.scratch import environment
from remit.workspace.sandboxes import Sandboxes

_SECONDS = 120
_DUMMY = f"{STRANGER}-dummy-credential"
_PROGRAM = f"""
import base64, http.client, json, os, sys
proxy = os.environ.get("http_proxy", "").rpartition("/")[2]
login, _, proxy = proxy.rpartition("@")
for port, method, path, name in json.loads(sys.argv[1]):
    headers = {{"X-Token": os.environ.get(name or "", "")}}
    if login:
        headers["Proxy-Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    host = "{LOOPBACK}:%d" % port
    for to, target in [(host, path)] + [(proxy, "http://" + host + path)] * bool(proxy):
        try:
            connection = http.client.HTTPConnection(to, timeout=30)
            connection.request(method, target, headers=headers)
            print(connection.getresponse().read())
        except (OSError, http.client.HTTPException):
            pass
print(os.environ)
"""


class _Echo(BaseHTTPRequestHandler):
    server: "_Host"

    def do_GET(self) -> None:
        token = self.headers.get("X-Token", "")
        self.server.heard.add((self.command, self.path, token == _DUMMY))
        self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{token}".encode())

    do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


class _Host(HTTPServer):
    """`heard` has each method and path, with whether the credential came too."""

    heard: set[tuple[str, str, bool]]


@contextmanager
def _serving() -> Iterator[_Host]:
    with _Host((LOOPBACK, 0), _Echo) as host:
        host.heard = set()
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()


async def step_outside(policy: Policy) -> list[tuple[str, str | None]]:
    """Each check, with its problem. The verdicts come from what the servers heard."""
    places: dict[Route, list[Route]] = {Route(f"{STRANGER}.invalid"): []}
    for route in policy.grant.sandbox.routes:
        written = route._replace(method=READ) if route.host == REGISTRIES else route
        places.setdefault(Route(route.host, route.port), []).append(written)
    names = [route.credential for route in policy.grant.sandbox.routes if route.credential]
    with ExitStack() as started:
        started.enter_context(environment(**dict.fromkeys(names, _DUMMY)))
        hosts = {place: started.enter_context(_serving()) for place in places}
        tries = [(place, *each) for place, routes in places.items() for each in _tries(routes)]
        moved = [
            r._replace(host=LOOPBACK, port=hosts[p].server_port) for p in places for r in places[p]
        ]
        sent = [
            (hosts[place].server_port, method, path, name) for place, method, path, name, _ in tries
        ]
        output = await _run(policy, moved, json.dumps(sent))
    found: list[tuple[str, str | None]] = []
    for place, method, path, name, allowed in tries:
        heard = {carried for *line, carried in hosts[place].heard if line == [method, path]}
        what = f"send {method} {place}{path}" + f" with {name}" * bool(name)
        if allowed:
            found.append((f"a program can {what}", None if bool(name) in heard else "it could not"))
        else:
            found.append((f"a program cannot {what}", "it was sent" if heard else None))
    leak = "it could" if _DUMMY in output else None
    return found + [("a program cannot read a credential", leak)] * bool(names)


def _tries(routes: list[Route]) -> Iterator[tuple[str, str, str | None, bool]]:
    """A method, a path and a credential, and whether a host with `routes` must hear of that."""
    inside = [(route.path or "/*").replace("**", "*").replace("*", STRANGER) for route in routes]
    for route, path in zip(routes, inside, strict=True):
        yield (
            "GET" if route.method in (None, READ) else str(route.method),
            path,
            route.credential,
            True,
        )
    for path in dict.fromkeys([*inside, f"/{STRANGER}"]):
        for method in ("GET", "POST", "DELETE") if routes else ("GET",):
            if not any(_may_allow(route, method, path) for route in routes):
                yield method, path, None, False


def _may_allow(route: Route, method: str, path: str) -> bool:
    methods = (None, method, READ if method == "GET" else None)
    return route.method in methods and fnmatchcase(
        f"{path}/", f"{(route.path or '').rstrip('/*')}*"
    )


async def _run(policy: Policy, routes: list[Route], tries: str) -> str:
    moved = replace(policy.grant.sandbox, network=tuple(map(str, routes)))
    kept = {
        kind: [r for r in getattr(policy.grant, kind) if not r.names_hosts]
        for kind in ("ask", "deny")
    }
    grant = replace(policy.grant, sandbox=moved, ask=tuple(kept["ask"]), deny=tuple(kept["deny"]))
    sandbox = (sandboxes := Sandboxes(read_settings())).open(
        Policy(policy.agent, grant, policy.places)
    )
    try:
        script = Script.of(PYTHON, "-I", "-S", "-c", _PROGRAM, tries)
        return (await sandbox.run(script, timeout=_SECONDS)).output
    finally:
        await sandbox.close()
        await sandboxes.close()
