"""`limits.calls`: how often a run may call each tool."""

from collections.abc import Iterable, Mapping

from remit.fleet.findings import Findings, Invalid, did_you_mean, quoted
from remit.fleet.keys.called import called_name, called_names
from remit.fleet.resolving.resolver import mcp_parts
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent
from remit.policy.builtins import built_in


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


def _called(name: str, value: Value, agents: Mapping[str, Agent], findings: Findings) -> str:
    _, tool = mcp_parts(name)
    if name.startswith("mcp__") and (not tool or "*" in tool):
        raise Invalid(
            "bad-value", value.at, f"{quoted(name)} is not one tool", "limit each by name"
        )
    if called := called_name(name, value, agents):
        return called
    message = f"the limit on {quoted(name)} binds nothing, since no agent holds such a tool"
    if built_in(name.partition("(")[0]):
        raise Invalid("unknown-tool", value.at, message, "name a tool or an agent, with no scope")
    if fix := did_you_mean(name, called_names(agents)):
        raise Invalid("unknown-tool", value.at, message, fix)
    findings.warn("unknown-tool", value.at, message)
    return name
