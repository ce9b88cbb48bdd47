"""A second reading of a grant's rules, which shares no code with the policy."""

from collections.abc import Iterable
from dataclasses import dataclass

from remit.policy.builtins import AGENT
from remit.policy.grant import Grant
from remit.policy.rules import Rule
from remit.testing.contract.probes import Expectation


def about(rules: Iterable[Rule], *tools: str) -> list[str | None]:
    """The scopes of the rules on any of `tools`. None stands for a rule without one."""
    servers = ["__".join(tool.split("__")[:2]) for tool in tools if tool.startswith("mcp__")]
    return [rule.scope for rule in rules if rule.tool in (*tools, *servers)]


def fate(*, allowed: object, denied: object, asked: object) -> Expectation:
    return (
        Expectation.DENIED
        if denied or not allowed
        else Expectation.ASKS
        if asked
        else Expectation.RUNS
    )


@dataclass(frozen=True)
class SecondReading:
    grant: Grant

    def allowed(self, tool: str) -> list[str | None]:
        """Empty unless the agent holds `tool`."""
        return [] if None in about(self.grant.deny, tool) else about(self.grant.allow, tool)

    def tool(self, name: str) -> Expectation:
        """For a tool that takes no scope."""
        declared = self.grant.declared.get(name)
        gated = declared.approval if declared else name.startswith("mcp__")
        asked = gated or about(self.grant.ask, name)
        return fate(allowed=self.allowed(name), denied=False, asked=asked)

    def delegate(self, name: str) -> Expectation:
        return fate(
            allowed=name in about(self.grant.allow, AGENT),
            denied={None, name}.intersection(about(self.grant.deny, AGENT)),
            asked={None, name}.intersection(about(self.grant.ask, AGENT)),
        )
