"""The `sandbox` key of an agent or an MCP server."""

import re
from collections.abc import Callable
from typing import TypeVar

from remit.core.errors import RemitError
from remit.core.values import JsonObject
from remit.fleet.findings import Findings, Invalid
from remit.fleet.syntax.table import Table, Value, require
from remit.policy.grant import SandboxGrant
from remit.policy.routes import parse_route

_SHARED = ("read", "path", "scratch", "network", "env")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
T = TypeVar("T")


def read_sandbox(value: Value, findings: Findings, extra_key: str = "workspace") -> SandboxGrant:
    if isinstance(value.json, str) and value.json.strip().lower() == "off":
        return SandboxGrant(off=True)
    if not isinstance(value.json, dict):
        raise value.wrong(f"off, or a table with {', '.join(_SHARED)} or {extra_key}")
    table = Table.of(value, (*_SHARED, extra_key), findings)
    sandbox = SandboxGrant(
        read=table.get("read", paths, ()),
        path=table.get("path", paths, ()),
        scratch=table.get("scratch", paths, ()),
        network=table.get("network", lambda v: _routes(v, findings), ()),
        env=table.get("env", _variables, ()),
        copy=extra_key == "workspace" and table.get("workspace", _copy, False),
    )
    for name in (route.credential for route in sandbox.routes if route.credential in sandbox.env):
        message = f"{name} is in sandbox.env, so commands can read what 'as' is meant to hide"
        raise Invalid("bad-value", value.child("env").at, message, "take it out of sandbox.env")
    return sandbox


def stored_sandbox(sandbox: SandboxGrant) -> JsonObject:
    """The form in locks and digests. It holds only what is set, so a new key changes no old one."""
    keys: JsonObject = {
        "off": sandbox.off,
        "read": sandbox.read,
        "path": sandbox.path,
        "scratch": sandbox.scratch,
        "network": sandbox.network,
        "env": sandbox.env,
        "copy": sandbox.copy,
    }
    return {key: value for key, value in keys.items() if value}


def paths(value: Value) -> tuple[str, ...]:
    return (value.text(),) if isinstance(value.json, str) else value.texts()


def variable(value: Value) -> str:
    return _checked(value, (value.text(),))[0]


def located(value: Value, parse: Callable[[], T]) -> T:
    """The result of `parse`, whose error is placed at `value`."""
    try:
        return parse()
    except RemitError as error:
        raise Invalid("bad-value", value.at, str(error)) from None


def _variables(value: Value) -> tuple[str, ...]:
    return _checked(value, value.texts())


def _checked(value: Value, names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(map(_VARIABLE.fullmatch, names)):
        # What was written is not repeated: it may be the secret itself.
        message = f"{value.name} takes names of environment variables, not values or patterns"
        raise Invalid("bad-value", value.at, message)
    return names


def _routes(value: Value, findings: Findings) -> tuple[str, ...]:
    if isinstance(value.json, str):
        routes = [route_text(value, text) for text in value.texts()]
    else:
        items = [value] if isinstance(value.json, dict) else value.items()
        routes = [_route(item, findings) for item in items]
    return tuple(dict.fromkeys(routes))


def _route(value: Value, findings: Findings) -> str:
    if not isinstance(value.json, dict):
        return route_text(value, value.text())
    if [*map(type, value.json.values())] == [int]:
        # YAML reads `localhost: 5432` as a table.
        ((host, port),) = value.json.items()
        raise Invalid(
            "bad-value", value.at, "a route has a space after ':'", f"write {host}:{port}"
        )
    entries = Table.of(value, ("allow", "as"), findings).entries
    require(value, "allow")
    credential = f" as {variable(entries['as'])}" if "as" in entries else ""
    return route_text(value, entries["allow"].text() + credential)


def route_text(value: Value, text: str) -> str:
    """The one spelling of the route `text`, which stands at `value`."""
    return located(value, lambda: str(parse_route(text)))


def _copy(value: Value) -> bool:
    if value.text().lower() != "copy":
        raise value.wrong("copy")
    return True
