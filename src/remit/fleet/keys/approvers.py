"""`[approvers]`: who may answer the calls of each tool."""

from collections.abc import Mapping
from dataclasses import replace

from remit.fleet.findings import Findings, Invalid, did_you_mean, quoted
from remit.fleet.keys.called import called_name, called_names
from remit.fleet.keys.sandbox import located
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent
from remit.policy.approvers import EVERY_TOOL, Approvers, parse_entry
from remit.policy.flow import is_open_exit


def with_approvers(
    agents: Mapping[str, Agent], written: Mapping[str, Value], findings: Findings, *, partial: bool
) -> dict[str, Agent]:
    """`agents` under this fleet's lists, besides any that a nested fleet gave them.

    If only a part of the fleet is loaded, a key may be about an agent that is not here.
    """
    found = []
    for name, value in written.items():
        with findings.guard():
            tool = _tool(name.strip(), value, agents, partial=partial)
            found.append(Approvers(tool, people_in(value)))
            if _never_waits(tool, agents):
                message = f"{tool} never waits, so its approvers are never asked"
                findings.warn("dead-rule", value.at, message, f"add {tool} to 'ask'")
    if not found:
        return dict(agents)
    return {
        name: replace(agent, grant=replace(agent.grant, approvers=(*agent.grant.approvers, *found)))
        for name, agent in agents.items()
    }


def people_in(value: Value) -> tuple[str, ...]:
    if not (entries := value.texts()):
        raise value.wrong("a list of at least one person or group")
    return located(value, lambda: tuple(sorted(set(map(parse_entry, entries)))))


def _never_waits(tool: str, agents: Mapping[str, Agent]) -> bool:
    """Only a Python or MCP tool is judged, since a built-in one can wait for many reasons."""
    grants = [agent.grant for agent in agents.values() if tool in agent.grant.declared]
    return bool(grants) and not any(
        grant.declared[tool].approval
        or grant.declared[tool].targets
        or is_open_exit(grant, tool)
        or any(rule.names(tool) for rule in grant.ask)
        for grant in grants
    )


def _tool(name: str, value: Value, agents: Mapping[str, Agent], *, partial: bool) -> str:
    """A key that names nothing is an error, since anybody could answer the tool that was meant."""
    servers = {f"mcp__{server}" for agent in agents.values() for server in agent.mcp_servers}
    if name in (EVERY_TOOL, *servers):
        return name
    if called := called_name(name, value, agents):
        return called
    if partial:
        return name
    message = f"the approvers of {quoted(name)} bind nothing, since no agent holds such a tool"
    advice = 'name a tool, an agent or an MCP server with no scope, or "*"'
    fix = did_you_mean(name, called_names(agents)) or advice
    raise Invalid("unknown-tool", value.at, message, fix)
