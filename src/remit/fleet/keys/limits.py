"""`limits.calls`: how often a run may call each tool."""

from collections.abc import Iterable, Mapping

from remit.fleet.findings import Findings, Invalid, did_you_mean, quoted
from remit.fleet.resolving.names import spelled
from remit.fleet.resolving.resolver import mcp_parts, near_miss
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent
from remit.policy.builtins import AGENT, BUILTINS, built_in


def call_limits(
    written: Mapping[str, Value],
    agents: Mapping[str, Agent],
    inherited: Iterable[tuple[str, int]],
    findings: Findings,
) -> dict[str, int]:
    """The limit of each tool, by the name that the model calls. Of two, the lower holds."""
    limits = list(inherited)
    for name, value in written.items():
        with findings.guard():
            limits.append((_called(name, value, agents, findings), value.count()))
    return dict(sorted(limits, key=lambda limit: limit[1], reverse=True))


def called_names(agents: Mapping[str, Agent]) -> set[str]:
    """The names under which a model could call a tool or an agent of the fleet."""
    granted = {rule.tool for agent in agents.values() for rule in agent.grant.allow}
    declared = (tool for agent in agents.values() for tool in agent.grant.declared)
    delegates = (agent.tool_name for agent in agents.values())
    return {*BUILTINS, *(granted - {AGENT}), *declared, *delegates}


def _called(name: str, value: Value, agents: Mapping[str, Agent], findings: Findings) -> str:
    known = called_names(agents)
    server, tool = mcp_parts(name)
    if name.startswith("mcp__") and (not tool or "*" in tool):
        raise Invalid(
            "bad-value", value.at, f"{quoted(name)} is not one tool", "limit each by name"
        )
    if name in known:
        return name
    if name.startswith("mcp__") and f"mcp__{server}" in known:
        refuse_misspelt(name, value, known)
        return name
    if name in agents:
        return agents[name].tool_name
    if (canonical := built_in(name)) in BUILTINS:
        return str(canonical)
    message = f"the limit on {quoted(name)} binds nothing, since no agent holds such a tool"
    if built_in(name.partition("(")[0]):
        raise Invalid("unknown-tool", value.at, message, "name a tool or an agent, with no scope")
    if fix := did_you_mean(name, known):
        raise Invalid("unknown-tool", value.at, message, fix)
    findings.warn("unknown-tool", value.at, message)
    return name


def refuse_misspelt(name: str, value: Value, known: Iterable[str]) -> None:
    """Refuse an MCP tool's name that is very close to a declared one.

    Any other name is accepted, since a server may have tools that the fleet does not declare.
    """
    server, tool = mcp_parts(name)
    declared = [mcp_parts(other)[1] for other in known if other.startswith(f"mcp__{server}__")]
    offered = spelled(tool)
    if meant := near_miss(tool, declared) or (offered if offered != tool else None):
        fix = f"did you mean 'mcp__{server}__{meant}'? If not, declare it under [mcp.{server}]"
        raise Invalid("unknown-tool", value.at, f"{quoted(name)} may be misspelt", fix)
