"""Findings about how a fleet divides its work, and where it puts its gates."""

from collections.abc import Iterable

from remit.analysis.graph import AgentNode, Holding
from remit.core.values import Effect
from remit.fleet.findings import Findings, listed
from remit.fleet.resolving.reach import Routes
from remit.fleet.values import Agent, Fleet
from remit.policy.builtins import BASH, WEB_FETCH, WRITE
from remit.policy.rules import Rule

_EVERYTHING = frozenset({Rule(BASH), Rule(WRITE), Rule(WEB_FETCH)})


def roots_of(fleet: Fleet) -> list[str]:
    """The root, and any other agent that delegates while nothing delegates to it."""
    below = {child for agent in fleet.agents.values() for child in agent.children}
    tops = (name for name, a in fleet.agents.items() if a.grant.delegates and name not in below)
    return list(dict.fromkeys([*([fleet.root] if fleet.root else []), *tops]))


def check_root(node: AgentNode, findings: Findings) -> None:
    if all(edge.grader for edge in node.edges):
        return
    sending = [holding for holding in node.holdings if Effect.SEND in holding.effects]
    working = [h for h in node.holdings if h.effects - {Effect.STATE} and h not in sending]
    if sending:
        message = (
            f"{node.name} hears from every delegate, and holds {_names(sending)}, which can send"
        )
        fix = "give that to a delegate with one narrow job"
        path = (node.name, sending[0].tool, Effect.SEND)
        findings.add("warning", "root-sends", sending[0].at, message, fix, path)
    if working:
        message = f"{node.name} holds {_names(working)} beside its delegates, so it can skip them"
        path = (node.name, working[0].tool, _first_effect(working[0]))
        findings.add(
            "warning", "root-holds-tools", working[0].at, message, "move that to a delegate", path
        )


def check_gates(agent: Agent, node: AgentNode, findings: Findings) -> None:
    for holding in node.holdings:
        tool, commands = holding.tool, holding.tool == BASH
        unasked = Effect.SEND in holding.ungated and not holding.targeted
        if unasked and not (commands and agent.grant.sandbox.off):
            sending = [route.host for route in agent.grant.sandbox.routes if route.sends]
            named = sending if commands else agent.grant.declaration(tool).hosts
            hosts = listed(list(dict.fromkeys(named)))
            message = f"{node.name} can send {hosts and f'to {hosts} '}with {tool}, unasked"
            path = (node.name, tool, Effect.SEND)
            findings.add(
                "warning", "ungated-send", holding.at, message, f"put {tool} under 'ask'", path
            )
        if holding.gated == holding.effects == {Effect.STATE}:
            message = (
                f"{tool} only keeps the fleet's own records, yet every call waits for approval"
            )
            fix = "remove the gate: needless approvals teach people to approve unread"
            asking = (rule.at for rule in agent.grant.ask if rule.names(tool))
            at = next(asking, None) or holding.at
            findings.add(
                "warning", "gated-bookkeeping", at, message, fix, (node.name, tool, Effect.STATE)
            )


def check_clones(agent: Agent, fleet: Fleet, findings: Findings) -> None:
    """Warn of a narrow agent whose delegate has a shell, every file and the web."""
    if _holds_everything(agent):
        return
    for name in agent.grant.delegates:
        if name in fleet.agents and _holds_everything(fleet.agents[name]):
            message = (
                f"{agent.name} is narrow, but its delegate {name} holds a shell, Write and the web"
            )
            fix = f"give {name} only what its one job needs"
            path = (agent.name, name, BASH, Effect.EXECUTE)
            findings.add("warning", "generic-clone", agent.position_of(name), message, fix, path)


def check_reached(fleet: Fleet, own: Iterable[Agent], findings: Findings) -> None:
    roots = [fleet.root] if fleet.root else roots_of(fleet)
    parents: dict[str, list[str]] = {}
    for name, agent in fleet.agents.items():
        for child in agent.children:
            parents.setdefault(child, []).append(name)
    reached = Routes(parents, [*roots, *(trigger.agent for trigger in fleet.triggers)])
    for agent in own:
        # Report only the top of an unreached branch, and not each agent below it.
        if roots and agent.name not in reached and agent.name not in parents:
            message = f"nothing delegates to {agent.name}, so only --agent can start it"
            fix = f"add Agent({agent.name}) to the tools of {roots[0]}, or remove the file"
            findings.about(agent.name).add("note", "unreachable-agent", agent.at, message, fix)


def _holds_everything(agent: Agent) -> bool:
    return _EVERYTHING.issubset(agent.grant.allow) and all(
        agent.grant.holds(r.tool) for r in _EVERYTHING
    )


def _names(holdings: list[Holding]) -> str:
    return listed([holding.tool for holding in holdings])


def _first_effect(holding: Holding) -> Effect:
    return next(effect for effect in reversed(Effect) if effect in holding.effects - {Effect.STATE})
