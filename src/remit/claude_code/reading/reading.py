"""The agents at a path as Claude Code would run them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from remit.analysis.claims import check_claims, listed
from remit.analysis.graph import AgentNode, Graph, unique_keys
from remit.analysis.values import ANY_AGENT, AgentReport, Edge, Report
from remit.analysis.waivers import Waiver, read_waivers
from remit.claude_code.reading import tools
from remit.claude_code.reading.agents import Subagent, holdings_of
from remit.claude_code.reading.folders import AgentFolder, definitions
from remit.claude_code.reading.frontmatter import Definition
from remit.claude_code.reading.settings import (
    LAUNCH,
    PermissionRules,
    check_courtesies,
    has_settings,
    read_project_settings,
)
from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.findings import Findings, position
from remit.fleet.keys.agent import read_ceiling, read_description
from remit.fleet.layout import CONFIG, Layout
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.documents import read_toml
from remit.fleet.syntax.table import Table
from remit.policy.builtins import AGENT

# An agent's name cannot hold a tab, so these keys cannot clash with one.
_ANYONE, _BUILT_IN = "\tanyone", "\tbuilt-in"


def read_as_claude_code(
    path: Path, layout: Layout, findings: Findings
) -> tuple[Report, list[Waiver]]:
    found = list(definitions(layout, path, findings))
    if not found and not findings.all and not has_settings(layout.folder):
        fix = "name a project, a plugin or a folder of agent files"
        findings.error("no-agents", position(layout.source), "no agent is here", fix)
    projects: dict[Path, list[tuple[str, Definition, AgentFolder]]] = defaultdict(
        list, {layout.folder: []}
    )
    for key, (each, place) in zip(
        unique_keys([each.file.name for each, _ in found]), found, strict=True
    ):
        projects[place.project].append((key, each, place))
    agents: list[AgentReport] = []
    edges: list[Edge] = []
    for folder, members in projects.items():
        project = _Project(read_project_settings(folder, findings), members, findings)
        agents += project.check()
        edges += project.edges()
    waivers = [
        w
        for each, _ in found
        for w in read_waivers(each.file.keys.get("waive"), findings, files={each.file.at.file})
    ]
    if (layout.folder / CONFIG).is_file():
        with findings.guard():
            value = read_toml(layout.folder / CONFIG).entries().get("waive")
            waivers += read_waivers(value, findings, inherited=True)
    return Report(
        layout.name, "claude-code", None, tuple(agents), tuple(edges), findings.in_order()
    ), waivers


class _Project:
    """Agents that share settings. Whichever of them can delegate can start any of them."""

    def __init__(
        self,
        settings: PermissionRules,
        members: list[tuple[str, Definition, AgentFolder]],
        findings: Findings,
    ) -> None:
        self._settings = settings
        self._findings = findings
        self._agents = [
            Subagent(key, each, place.home, settings, findings) for key, each, place in members
        ]
        self._tops = [place.top for _, _, place in members]
        self._graph = Graph([*self._built_in(), *map(self._linked, self._agents)])

    def _built_in(self) -> list[AgentNode]:
        """Claude Code's own agents are all taken to hold every tool, so one stands for them."""
        settings = self._settings
        names = [name for name in tools.BUILT_IN_AGENTS if not settings.bars(name)][:1]
        held = {tool: Position("") for tool in tools.EVERY_TOOL if not settings.removes(tool)}
        nodes = [AgentNode(_BUILT_IN, name, holdings_of(held, settings)) for name in names]
        callable_ = [
            agent.node
            for agent in self._agents
            if agent.loaded and not settings.bars(agent.node.name)
        ]
        edges = tuple(Edge(_ANYONE, node.key) for node in (*nodes, *callable_))
        return [*nodes, AgentNode(_ANYONE, "", edges=edges)]

    def _linked(self, agent: Subagent) -> AgentNode:
        edges = (Edge(agent.node.key, _ANYONE, self._gated(agent)),) if agent.opens else ()
        return replace(agent.node, edges=edges)

    def _gated(self, agent: Subagent) -> bool:
        return agent.asks and all(map(self._settings.gates, agent.opens))

    def edges(self) -> list[Edge]:
        pairs = list(zip(self._agents, self._tops, strict=True))
        keys = {agent.node.name: agent.node.key for agent in reversed(self._agents)}
        near = {(top, agent.node.name): agent.node.key for agent, top in pairs}
        return [
            Edge(agent.node.key, child, self._gated(agent))
            for agent, top in pairs
            if agent.opens
            for child in (
                *(
                    near.get((top, name), keys[name])
                    for name in dict.fromkeys(agent.named)
                    if name in keys and not self._settings.bars(name)
                ),
                ANY_AGENT,
            )
        ]

    def check(self) -> list[AgentReport]:
        first: dict[tuple[Path, str], AgentFile] = {}
        reported = []
        for agent, top in zip(self._agents, self._tops, strict=True):
            file, node = agent.file, self._graph.nodes[agent.node.key]
            keys = Table(file.keys, agent.findings)
            if (other := first.setdefault((top, file.name), file)) is not file:
                message = f"{file.name} is also the name at {other.at}, and only one is used"
                agent.findings.warn("duplicate-name", file.at, message, "rename one of them")
            check_claims(node, file, self._graph, agent.findings)
            reported.append(
                self._graph.reported(node, file, keys.get("description", read_description, ""))
            )
            _check_delegation(agent, reported[-1])
            _check_ceiling(keys, reported[-1])
        running = (a.abilities[Effect.EXECUTE] for a in reported if Effect.EXECUTE in a.abilities)
        if terminal := next((ability for ability in running if not ability.gated), None):
            check_courtesies(self._settings, terminal.path, self._findings)
        return reported


def _check_delegation(agent: Subagent, reported: AgentReport) -> None:
    """Open delegation matters where it gives back what the agent's own list leaves out."""
    gained = [
        e
        for e, ability in reported.abilities.items()
        if not ability.direct and e is not Effect.STATE
    ]
    if not gained:
        return
    tool, at = next(iter(agent.opens.items()))
    path = reported.abilities[Effect.WRITE if Effect.WRITE in gained else gained[0]].path
    gains, name = listed([effect.value for effect in gained]), reported.name
    if AGENT not in agent.opens:
        message = f"{tool} may start any agent, and so let {name} {gains}"
        agent.unsure(at, message, f"take away {tool}", path)
        return
    how = "as a subagent, its list of agents is ignored: " if agent.named else ""
    message = f"{how}{name} can start any agent, and through it {gains}"
    otherwise = (
        f"{LAUNCH}, which enforces the list" if agent.named else "let the main thread delegate"
    )
    fix = f"take away Agent (or Task), {'or' if agent.named else 'and'} {otherwise}"
    agent.findings.add("warning", "open-delegation", agent.opens[AGENT], message, fix, path)


def _check_ceiling(keys: Table, reported: AgentReport) -> None:
    if ceiling := keys.get("effects", read_ceiling, None):
        for effect, ability in reported.abilities.items():
            if effect not in ceiling.effects:
                message = f"{reported.name} can reach '{effect}', which its effects omit"
                fix = f"narrow its tools, or add {effect} to effects"
                keys.findings.add(
                    "error", "exceeds-effects", ceiling.at, message, fix, ability.path
                )
