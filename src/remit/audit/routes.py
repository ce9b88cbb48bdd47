"""The routes of `sandbox.network` that recorded requests needed, and writing them to a file."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import yaml

from remit.audit.edits import CannotEdit, source_of
from remit.fleet.syntax.agent_file import AgentFile
from remit.policy import hosts
from remit.policy.actions import Exchange
from remit.policy.routes import READ, REGISTRIES, Route, parse_route


def needed_routes(routes: Sequence[Route], exchanges: Collection[Exchange]) -> tuple[str, ...]:
    """An unused route goes, and one that only read becomes READ. A tunnel hides its requests."""
    kept: list[Route] = []
    for route in routes:
        used = [parse_route(str(each.needs)) for each in exchanges if _served(route, each, routes)]
        only_read = not route.method and all(each.method == READ for each in used)
        if used:
            kept.append(route._replace(method=READ) if only_read else route)
    return tuple(dict.fromkeys(map(str, kept)))


def _served(route: Route, exchange: Exchange, routes: Sequence[Route]) -> bool:
    rule = parse_route(str(exchange.rule))
    if rule in routes:
        return rule == route or route.credential in (exchange.credential or "").split(", ")
    # The fleet has changed since, so any route to that host may be the one that serves it now.
    host = parse_route(str(exchange.needs)).host
    return hosts.matches(route.host, host) or REGISTRIES in (host, route.host)


def with_routes(file: AgentFile, text: str | None, routes: Sequence[str]) -> str:
    """The agent file, or its edited `text`, with `routes` as its `sandbox.network`."""
    text = text or source_of(file.path)
    with suppress(yaml.YAMLError, LookupError, TypeError, ValueError):
        node = next(yaml.compose_all(text))
        for name in ("sandbox", "network"):
            node = {key.value: value for key, value in node.value}[name]
        start, last = node.start_mark, node
        # A block ends where the next key starts, so its last value marks the end.
        while isinstance(last, yaml.CollectionNode) and not last.flow_style:
            last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
        items = list(map(_as_yaml, routes))
        if routes and text[start.index] == "-":
            newline = "\r\n" if "\r\n" in text else "\n"
            written = (newline + " " * start.column).join(f"- {item}" for item in items)
        else:
            written = f"{' ' * (text[start.index] == '-')}[{', '.join(items)}]"
        edited = text[: start.index] + written + text[last.end_mark.index :]
        before, after = (next(yaml.safe_load_all(each)) for each in (text, edited))
        before["sandbox"]["network"] = yaml.safe_load(f"[{', '.join(items)}]")
        if before == after:
            return edited
    raise CannotEdit(file.path, "its `sandbox.network` is not plain YAML")


def _as_yaml(text: str) -> str:
    route = parse_route(text)
    allow = str(route._replace(credential=None))
    allow = allow if re.fullmatch(r"\w[\w .:/*-]*[^:]", allow) else json.dumps(allow)
    return f"{{allow: {allow}, as: {route.credential}}}" if route.credential else allow
