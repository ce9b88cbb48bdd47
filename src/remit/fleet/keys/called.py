"""From a tool or an agent, as a key of `remit.toml` writes it, to the name that a model calls."""

from collections.abc import Iterable, Mapping

from remit.fleet.findings import Invalid, quoted
from remit.fleet.resolving.names import spelled
from remit.fleet.resolving.resolver import mcp_parts, near_miss
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent
from remit.policy.builtins import AGENT, BUILTINS, built_in


def called_names(agents: Mapping[str, Agent]) -> set[str]:
    """The names under which a model could call a tool or an agent of the fleet."""
    granted = {rule.tool for agent in agents.values() for rule in agent.grant.allow}
    declared = (tool for agent in agents.values() for tool in agent.grant.declared)
    delegates = (agent.tool_name for agent in agents.values())
    return {*BUILTINS, *(granted - {AGENT}), *declared, *delegates}


def called_name(name: str, value: Value, agents: Mapping[str, Agent]) -> str | None:
    """None if no agent holds such a tool. `value` is the key's, and gives an error its place."""
    known = called_names(agents)
    if name in known:
        return name
    if name.startswith("mcp__") and f"mcp__{mcp_parts(name)[0]}" in known and "*" not in name:
        _refuse_misspelt(name, value, known)
        return name
    if name in agents:
        return agents[name].tool_name
    return canonical if (canonical := built_in(name)) in BUILTINS else None


def _refuse_misspelt(name: str, value: Value, known: Iterable[str]) -> None:
    """Refuse an MCP tool's name that is very close to a declared one.

    Any other name is accepted, since a server may have tools that the fleet does not declare.
    """
    server, tool = mcp_parts(name)
    declared = [mcp_parts(other)[1] for other in known if other.startswith(f"mcp__{server}__")]
    offered = spelled(tool)
    if meant := near_miss(tool, declared) or (offered if offered != tool else None):
        fix = f"did you mean 'mcp__{server}__{meant}'? If not, declare it under [mcp.{server}]"
        raise Invalid("unknown-tool", value.at, f"{quoted(name)} may be misspelt", fix)
