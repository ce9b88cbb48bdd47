"""A grant as nodes of the graph. Every effect comes from the `Grant` that a run enforces."""

from remit.analysis.graph import AgentNode, Holding
from remit.analysis.values import Edge
from remit.core.values import Effect
from remit.fleet.lock.covering import Rules
from remit.fleet.values import Agent
from remit.policy.builtins import AGENT, BASH, WRITERS
from remit.policy.grant import Grant
from remit.policy.rules import Rule


def node_of(key: str, agent: Agent) -> AgentNode:
    grant, asking = agent.grant, Rules(agent.grant.ask)
    edges = [
        Edge(key, name, asking.catching(Rule(AGENT, name)) is not None) for name in grant.delegates
    ]
    edges += [Edge(key, agent.grader.agent, grader=True)] if agent.grader else []
    holdings = tuple(_holding(agent, tool) for tool in grant.known_tools)
    holds = tuple(str(rule) for rule in grant.held if rule.tool != AGENT)
    holds += ("instructions",) * agent.reads_instructions + ("memory",) * bool(agent.memory)
    return AgentNode(key, agent.name, holdings, tuple(edges), holds, confined=not grant.sandbox.off)


def always_asks(grant: Grant, tool: str) -> bool:
    rules = (Rule(tool, rule.scope) for rule in grant.rules_for(tool))
    return grant.declaration(tool).approval or all(map(Rules(grant.ask).catching, rules))


def _holding(agent: Agent, tool: str) -> Holding:
    grant = agent.grant
    effects = grant.declaration(tool).effects
    gated = effects if always_asks(grant, tool) else frozenset()
    # What a command changes is judged as Write and Edit are, so it waits if both always do.
    if tool == BASH and not grant.sandbox.off and all(always_asks(grant, t) for t in WRITERS):
        gated |= effects & {Effect.WRITE}
    at = grant.rules_for(tool)[0].at or agent.at
    return Holding(tool, at, effects, gated, targeted=bool(grant.declaration(tool).targets))
