"""The fleet as `remit run` enforces it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from remit.analysis.claims import check_claims, check_denylist
from remit.analysis.graph import AgentNode, Graph, unique_keys
from remit.analysis.rules import RuleChecker
from remit.analysis.values import Report
from remit.analysis.waivers import Waiver, read_waivers
from remit.check import roles
from remit.check.credentials import check_variables, credential_uses
from remit.check.destinations import destinations
from remit.check.flow import pauses
from remit.check.holdings import node_of
from remit.core.errors import Position
from remit.core.settings import Settings
from remit.core.values import Effect
from remit.fleet.findings import Findings
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.parsed import WrittenAgent
from remit.fleet.places import places_of, workspace_of
from remit.fleet.resolving.nesting import renamer
from remit.fleet.values import Agent, Fleet
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.git import changes_repository
from remit.policy.paths import Places


def read_as_remit(
    path: Path, settings: Settings, ceilings: Sequence[Path] = ()
) -> tuple[Report, list[Waiver]]:
    parsed = read_fleet(path, tried=ceilings)
    fleet, members = parsed.fleet, parsed.members()
    keys = unique_keys([member.agent.name for member in members])
    nodes = [node_of(key, m.agent) for key, m in zip(keys, members, strict=True)]
    graph, findings = Graph(nodes), Findings(list(parsed.findings))
    checker = _Checker(parsed, graph, findings, settings)
    agents = []
    for member, node in zip(members, nodes, strict=True):
        checker.check(member, node)
        reported, grant = (
            graph.reported(node, member.file, member.agent.description),
            member.agent.grant,
        )
        deny, ask = (tuple(dict.fromkeys(map(str, rules))) for rules in (grant.deny, grant.ask))
        agents.append(replace(reported, deny=deny, ask=ask, changes_git=changes_repository(grant)))
    if parsed.layout and not parsed.layout.partial:
        roles.check_reached(fleet, parsed.agents, findings)
    waivers = list(_waivers(parsed, findings, lambda name: name, outermost=True))
    edges = tuple(edge for node in nodes for edge in node.edges if edge.child in graph.nodes)
    found = Report(fleet.name, "remit", fleet.root, tuple(agents), edges, findings.in_order())
    named = (each for agent in fleet.agents.values() for each in agent.grant.approvers)
    found = replace(found, approvers=tuple(dict.fromkeys(named)), triggers=fleet.triggers)
    found = replace(found, hosts=destinations(fleet), credentials=credential_uses(fleet))
    return replace(found, pauses=pauses(fleet.agents, fleet.triggers)), waivers


class _Checker:
    def __init__(
        self, parsed: ParsedFleet, graph: Graph, findings: Findings, settings: Settings
    ) -> None:
        self._settings = settings
        self._fleet: Fleet = parsed.fleet
        self._graph = graph
        self._findings = findings
        self._roots = set(roles.roots_of(parsed.fleet))
        self._fleet_wide = frozenset(_fleet_wide(parsed))
        self._places: dict[Path | None, Places] = {}

    def check(self, member: WrittenAgent, node: AgentNode) -> None:
        agent, file, keys = member
        findings = self._findings.about(agent.name)
        check_claims(node, file, self._graph, findings)
        if denylist := keys.get("disallowedTools"):
            own = (rule for rule in agent.grant.deny if rule.at not in self._fleet_wide)
            check_denylist(
                node, [rule.tool for rule in own if not rule.scope], denylist.at, findings
            )
        if agent.name in self._roots:
            roles.check_root(node, findings)
        roles.check_gates(agent, node, findings)
        roles.check_clones(agent, self._fleet, findings)
        policy = Policy(agent.name, agent.grant, self._places_of(agent))
        RuleChecker(policy, agent.at, file.declared or (), findings).check(self._fleet_wide)
        self._check_sandboxes(member, findings)

    def _check_sandboxes(self, member: WrittenAgent, findings: Findings) -> None:
        agent, fix = member.agent, "add what it needs to the sandbox instead"
        if agent.grant.sandbox.off:
            message = f"what {agent.name} runs has your files, network and environment"
            path = (agent.name, BASH, Effect.SEND) if agent.grant.holds(BASH) else ()
            findings.add("warning", "sandbox-off", member.keys["sandbox"].at, message, fix, path)
        elif "sandbox" in member.keys:
            check_variables(agent, member.keys["sandbox"].at, findings)
        for server in agent.mcp_servers.values():
            if server.sandbox.off:
                message = f"the MCP server {server.name} has your files, network and environment"
                self._findings.warn("sandbox-off", server.at, message, fix)

    def _places_of(self, agent: Agent) -> Places:
        if agent.workspace not in self._places:
            workspace = workspace_of(self._fleet)
            self._places[agent.workspace] = places_of(self._fleet, agent, workspace, self._settings)
        return self._places[agent.workspace]


def _fleet_wide(parsed: ParsedFleet) -> Iterator[Position]:
    for source in filter(None, (parsed.config, *parsed.fleet.ceilings)):
        yield from (entry.at for entry in (*source.deny, *source.ask))
    for inner in parsed.nested.values():
        yield from _fleet_wide(inner)


def _waivers(
    parsed: ParsedFleet, findings: Findings, rename: Callable[[str], str], *, outermost: bool
) -> Iterator[Waiver]:
    """A nested fleet's waivers cover its own agents, and nothing outside it."""
    for agent, file, keys in parsed.members(nested=False):
        names, files = {rename(agent.name)}, {file.at.file}
        yield from read_waivers(
            keys.get("waive"), findings, agents=names, files=files, inherited=not outermost
        )
    if parsed.config and parsed.layout and (value := parsed.config.table.entries.get("waive")):
        if outermost:
            yield from read_waivers(value, findings, inherited=parsed.layout.partial)
        else:
            names = set(map(rename, parsed.fleet.agents))
            files = {value.at.file, *(file.at.file for file in parsed.files)}
            yield from read_waivers(value, findings, agents=names, files=files, inherited=True)
    for entry, inner in parsed.nested.items():
        yield from _waivers(
            inner, findings, _then(renamer(entry, inner.fleet), rename), outermost=False
        )


def _then(first: Callable[[str], str], second: Callable[[str], str]) -> Callable[[str], str]:
    return lambda name: second(first(name))
