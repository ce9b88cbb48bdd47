"""Holding a fleet to the ceilings. Their rules are added, and all else that exceeds one is refused.

The fleet's lock and digest stay as they were, since they describe its files on any machine.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from remit.core.errors import Position
from remit.fleet.ceiling.reading import ceiling_files, read_ceilings
from remit.fleet.findings import Findings
from remit.fleet.parsed import ParsedFleet
from remit.fleet.resolving.hosts import hosts_of_servers, hosts_of_tools
from remit.fleet.resolving.nesting import bind
from remit.fleet.resolving.resolver import Resolver
from remit.fleet.syntax.files import links_on_the_way, real
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent, OrganisationCeiling
from remit.policy import hosts, patterns
from remit.policy.builtins import FILE_TOOLS, WEB_FETCH
from remit.policy.rules import Rule


def held_to_ceilings(parsed: ParsedFleet, tried: Sequence[Path] = ()) -> ParsedFleet:
    findings = Findings(list(parsed.findings))
    ceilings, files = read_ceilings(findings, tried), ceiling_files()
    held = reduce(_lowered, ceilings, replace(parsed, as_written=parsed.fleet))
    fleet = replace(
        held.fleet,
        ceilings=tuple(ceilings),
        protected=(*held.fleet.protected, *map(real, files)),
        links=(*held.fleet.links, *(link for file in files for link in links_on_the_way(file))),
    )
    held = replace(held, fleet=fleet)
    for ceiling in ceilings:
        for agent, at, what, key in _excesses(held, ceiling):
            about = findings.about(agent) if agent else findings
            about.error("exceeds-ceiling", at, ceiling.refusal(what, key), "remove that")
    return held.with_findings(findings)


def _lowered(parsed: ParsedFleet, ceiling: OrganisationCeiling) -> ParsedFleet:
    """A ceiling is written for all fleets, so it is no slip if a name is not in this one."""
    fleet = parsed.fleet
    agents = fleet.agents.values()
    resolver = Resolver(
        tools={name for agent in agents for name in agent.python_tools},
        servers={name: () for agent in agents for name in agent.mcp_servers},
        agents=fleet.agents,
        anchors=(),
        findings=Findings(),
    )
    ask = _in_any_workspace(resolver.asking(ceiling.ask))
    deny = _in_any_workspace(resolver.narrowing(ceiling.deny))
    caps = filter(None, (fleet.limits.dollars_per_day, ceiling.dollars_per_day))
    fleet = replace(
        fleet,
        agents={agent.name: bind(agent, ask, deny) for agent in agents},
        limits=replace(fleet.limits, dollars_per_day=min(caps, default=None)),
    )
    return replace(parsed, fleet=fleet, agents=tuple(bind(a, ask, deny) for a in parsed.agents))


def _in_any_workspace(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """A fleet cannot shed `Read(**/payroll/**)` by choosing a workspace inside that folder."""
    anywhere = []
    for rule in (rule for rule in rules if rule.tool in FILE_TOOLS and rule.scope):
        pattern = patterns.parse(str(rule.scope))
        if pattern.anchor == "workspace" and pattern.segments[:1] == ("**",):
            scope = "//" + "/".join(pattern.segments) + "/" * pattern.folders_only
            anywhere.append(replace(rule, scope=scope, implied=True))
    return (*rules, *anywhere)


def _excesses(
    parsed: ParsedFleet, ceiling: OrganisationCeiling
) -> Iterator[tuple[str | None, Position, str, str]]:
    """The agent, the place in its files, what it does there, and the ceiling's key."""
    config, cap = parsed.config, ceiling.dollars_per_day
    if config and config.model and not ceiling.allows_model(config.model):
        yield None, config.table.entries["model"].at, f"the model is {config.model}", "models"
    if config and cap and (own := config.limits.dollars_per_day or 0) > cap:
        at = config.table.entries["limits"].child("dollars_per_day").at
        yield None, at, f"the fleet may spend {own:g} dollars a day", "dollars_per_day"
    for agent, _, keys in parsed.members():
        name = agent.name
        if agent.model and not ceiling.allows_model(agent.model):
            yield name, _at(keys, "model", agent), f"{name} uses {agent.model}", "models"
        for at, what in () if ceiling.unsandboxed else _outside_the_sandbox(agent, keys):
            yield name, at, f"{what} runs outside the sandbox", "unsandboxed"
        for at, host, by in _reached(agent, keys):
            if not ceiling.allows_host(host):
                where = "any host" if host == "*" else host
                yield name, at, f"{name} can reach {where} with {by}", "hosts"
        yield from ((name, at, what, "deny") for at, what in _denied_servers(agent, ceiling))


def _outside_the_sandbox(agent: Agent, keys: Mapping[str, Value]) -> Iterator[tuple[Position, str]]:
    if agent.grant.sandbox.off:
        yield _at(keys, "sandbox", agent), agent.name
    for tool in agent.python_tools.values():
        if not tool.sandboxed and agent.grant.holds(tool.name):
            yield tool.at, f"the Python tool {tool.name}"
    for server in agent.mcp_servers.values():
        if server.sandbox.off:
            yield server.at, f"the MCP server {server.name}"


def _reached(agent: Agent, keys: Mapping[str, Value]) -> Iterator[tuple[Position, str, str]]:
    """What a remote server does in its turn happens elsewhere, so only its own host counts."""
    for host, tool in hosts_of_tools(agent):
        if tool in agent.python_tools and not agent.python_tools[tool].sandboxed:
            yield agent.python_tools[tool].at, host, tool
        elif not tool.startswith("mcp__"):
            yield _at(keys, "tools" if tool.startswith("Web") else "sandbox", agent), host, tool
    for host, server in hosts_of_servers(agent):
        yield server.at, host, f"mcp__{server.name}"


def _denied_servers(agent: Agent, ceiling: OrganisationCeiling) -> Iterator[tuple[Position, str]]:
    """A rule on a host binds WebFetch and sandboxes by itself, but not a server's `url`."""
    own = (r for r in agent.grant.deny if r.at and r.at.file == ceiling.at.file)
    denied = [hosts.pattern_of(r.scope) for r in own if r.tool == WEB_FETCH and r.scope]
    for host, server in hosts_of_servers(agent):
        if server.url and any(hosts.matches(pattern, host) for pattern in denied):
            yield server.at, f"the MCP server {server.name} is at {host}"


def _at(keys: Mapping[str, Value], key: str, agent: Agent) -> Position:
    return keys[key].at if key in keys else agent.at
