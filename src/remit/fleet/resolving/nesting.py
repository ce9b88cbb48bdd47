"""Making another fleet's agents part of this one."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from remit.fleet.keys.instructions import GUARDS
from remit.fleet.resolving.names import tool_name_of
from remit.fleet.values import Agent, Fleet
from remit.policy.builtins import AGENT, WRITERS
from remit.policy.rules import Rule


def renamer(entry: str, inner: Fleet) -> Callable[[str], str]:
    return lambda name: entry if name == inner.root else f"{entry}/{name}"


def nested_agents(entry: str, inner: Fleet, model: str | None) -> list[Agent]:
    """The agents of `inner` under their names in the outer fleet. `model` is the inner's own."""
    rename = renamer(entry, inner)

    def renamed(rules: Iterable[Rule]) -> tuple[Rule, ...]:
        return tuple(
            replace(r, scope=rename(r.scope)) if r.tool == AGENT and r.scope else r for r in rules
        )

    def nested(agent: Agent) -> Agent:
        grant, grader = agent.grant, agent.grader
        return replace(
            agent,
            name=rename(agent.name),
            tool_name=tool_name_of(entry) if agent.name == inner.root else agent.tool_name,
            grant=replace(
                grant, allow=renamed(grant.allow), ask=renamed(grant.ask), deny=renamed(grant.deny)
            ),
            grader=grader and replace(grader, agent=rename(grader.agent)),
            model=agent.model or model,
            workspace=agent.workspace or inner.workspace,
        )

    return [nested(agent) for agent in inner.agents.values()]


def guarding_instructions(agent: Agent) -> Agent:
    """`agent`, made to ask before it changes a project's instructions.

    Its MCP servers cannot ask, so they are denied those files.
    """
    if not agent.grant.rules_for(*WRITERS) and not any(s.write for s in agent.mcp_servers.values()):
        return agent
    return bind(agent, tuple(rule for rule in GUARDS if rule not in agent.grant.ask), ())


def bind(agent: Agent, ask: tuple[Rule, ...], deny: tuple[Rule, ...]) -> Agent:
    """`agent` under the outer fleet's rules as well as its own."""
    grant = agent.grant
    grant = replace(grant, ask=grant.ask + ask, deny=grant.deny + deny)
    servers = {n: replace(s, deny=s.deny + deny + ask) for n, s in agent.mcp_servers.items()}
    return replace(agent, grant=grant, mcp_servers=servers)
