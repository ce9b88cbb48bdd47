"""From a path to a fleet."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from remit.fleet.ceiling.holding import held_to_ceilings
from remit.fleet.findings import Findings, Invalid, did_you_mean, position, quoted
from remit.fleet.keys.agent import AgentReader, Surroundings
from remit.fleet.keys.approvers import with_approvers
from remit.fleet.keys.config import read_config, refuse_shed_rules
from remit.fleet.keys.hooks import report_other_hooks
from remit.fleet.keys.instructions import names_above, project_instructions
from remit.fleet.keys.limits import call_limits
from remit.fleet.keys.python_tools import ToolFolders
from remit.fleet.keys.skills import SkillFolder
from remit.fleet.keys.triggers import read_triggers
from remit.fleet.layout import CONFIG, Layout, find_layout
from remit.fleet.lock.holding import held_to_lock
from remit.fleet.parsed import ParsedFleet
from remit.fleet.resolving.digest import fleet_digest
from remit.fleet.resolving.graph import arrows, check_graph, only_root
from remit.fleet.resolving.nesting import bind, guarding_instructions, nested_agents, renamer
from remit.fleet.resolving.resolver import Resolver, mcp_parts
from remit.fleet.resolving.texts import authors_texts
from remit.fleet.sources import Sources, note_source
from remit.fleet.syntax.agent_file import AgentFile, read_agent_file
from remit.fleet.syntax.files import links_on_the_way, named_path, real
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent, Fleet, FleetError, PythonTool

__all__ = ["ParsedFleet", "load_fleet", "read_fleet", "reloaded"]

MOST_FLEETS = 64


def load_fleet(path: Path, agent: str | None = None) -> Fleet:
    """Raises FleetError, with every error at once. But see `Fleet.broken`.

    `agent` is the one that a run will start at.
    """
    with (sources := Sources()).noting():
        parsed = read_fleet(path)
        fleet = replace(parsed.fleet, sources=sources)
        # A file that appears in one of these places may become part of the fleet.
        note_source(fleet.path, fleet.workspace or Path(), *fleet.projects, *fleet.protected)
        note_source(*fleet.links)
    if not parsed.errors:
        return fleet
    if not _fails_only_in_agents(parsed) or not (
        agent in parsed.fleet.agents or _has_sound_agents(parsed)
    ):
        raise FleetError(parsed.errors)
    # The broken file may be the one that was meant to be the root.
    root = parsed.config.root if parsed.config else None
    owners = {file.at.file: file.name for file in parsed.files}
    broken = tuple(replace(e, agent=e.agent or owners.get(e.at.file)) for e in parsed.errors)
    return replace(fleet, broken=broken, root=root and fleet.root)


def reloaded(fleet: Fleet) -> Fleet:
    """`fleet` as its files are now. They are read again only if one has changed."""
    return fleet if fleet.sources and fleet.sources.are_unchanged() else load_fleet(fleet.path)


def _fails_only_in_agents(parsed: ParsedFleet) -> bool:
    """Whether this is a Claude Code project in which only single agent files are broken.

    Claude Code skips such a file, so a working project may well have one that nobody uses.
    """
    layout = parsed.layout
    if not layout or not layout.is_project:
        return False
    files = {position(file).file for file in layout.files}
    return all(e.at.file in files and e.code != "exceeds-lock" for e in parsed.errors)


def _has_sound_agents(parsed: ParsedFleet) -> bool:
    return bool(
        {file.at.file for file in parsed.files} - {error.at.file for error in parsed.errors}
    )


def read_fleet(path: Path, *, locked: bool = True, tried: Sequence[Path] = ()) -> ParsedFleet:
    """Never raises for what the files hold. Nested fleets are held to their locks in any case.

    `tried` are files of ceilings to apply besides those in force.
    """
    findings = Findings()
    with findings.guard():
        parsed = _Loader(find_layout(path, findings), findings, (), []).read()
        return held_to_ceilings(held_to_lock(parsed) if locked else parsed, tried)
    return ParsedFleet(Fleet(path.name, path, {}), findings.in_order())


class _Loader:
    """`outer` are the fleets that lead to this one, and `opened` all that were nested so far."""

    def __init__(
        self, layout: Layout, findings: Findings, outer: tuple[Path, ...], opened: list[Path]
    ) -> None:
        self._layout = layout
        self._findings = findings
        self._trail = (*outer, real(layout.source))
        self._opened = opened
        self._config = read_config(layout.folder, findings)
        self._protected = layout.protected
        self._nested: dict[str, ParsedFleet] = {}

    def read(self) -> ParsedFleet:
        inner_agents = self._inner_agents()
        files = self._files()
        refuse_shed_rules((file.path for file in files), self._layout.folder, self._findings)
        tools = self._tools(files)
        around = self._surroundings(files, tools, inner_agents)
        own = []
        for file, visible in zip(files, tools, strict=True):
            reader = AgentReader(file, visible, around)
            own.append(reader.read())
            self._protected += reader.schema_files
        self._protected += around.skills.used
        self._protected += names_above(real(self._layout.folder)) if around.project else ()
        inner_agents = [bind(agent, around.ask, around.deny) for agent in inner_agents]
        if around.project or any(a.instructions and a.instructions.project for a in inner_agents):
            own, inner_agents = (
                [*map(guarding_instructions, each)] for each in (own, inner_agents)
            )
        agents = with_approvers(
            self._by_name([*own, *inner_agents]),
            self._config.approvers,
            self._findings,
            partial=self._layout.partial,
        )
        self._check_overrides({file.name for file in files})
        check_graph({agent.name: agents[agent.name] for agent in own}, agents, self._findings)
        fleet = self._fleet(agents, self._root(agents, own), files)
        parsed = ParsedFleet(
            fleet, (), tuple(files), tuple(own), self._config, self._nested, self._layout
        )
        return parsed.with_findings(self._findings)

    def _files(self) -> list[AgentFile]:
        files = []
        before = len(self._findings.all)
        # A nested fleet may lie inside a bare folder.
        nested = {file.path for parsed in self._nested.values() for file in parsed.files}
        # A skipped file is still read when it alone is named, which shows what is wrong with it.
        skipped = set(self._config.skip) - {self._layout.source}
        for path in self._layout.files:
            if path in skipped or (nested and real(path) in nested):
                continue
            with self._findings.guard():
                if file := read_agent_file(path, self._findings):
                    files.append(file)
        if not self._layout.partial:
            files += self._defined({file.name for file in files})
        if not files and len(self._findings.all) == before and not self._config.fleets:
            fix = "an agent is a .md file that starts with frontmatter between two --- lines"
            self._findings.error(
                "no-agents", position(self._layout.source), "no agent is here", fix
            )
        return files

    def _defined(self, in_files: set[str]) -> Iterator[AgentFile]:
        """The agents that have no file, only a table with a `prompt` in remit.toml."""
        for name, table in self._config.overrides.items():
            if name not in in_files and "prompt" in table.json:
                path = self._layout.folder / CONFIG
                yield AgentFile(path, name, table.at, None, {}, "", table.at.line)

    def _tools(self, files: list[AgentFile]) -> list[dict[str, PythonTool]]:
        folders = ToolFolders(self._findings)
        visible = cache(lambda place: folders.visible(self._layout.tool_folders(place)))
        tools = [visible(file.path.parent) for file in files]
        self._protected += folders.links
        return tools

    def _inner_agents(self) -> list[Agent]:
        agents = []
        for entry, value in self._config.fleets.items():
            with self._findings.guard():
                inner = self._nested[entry] = self._read_nested(value)
                rename = renamer(entry, inner.fleet)
                found = (replace(f, agent=f.agent and rename(f.agent)) for f in inner.findings)
                self._findings.all.extend(found)
                agents += nested_agents(
                    entry, inner.fleet, inner.config.model if inner.config else None
                )
                if inner.fleet.root is None and not inner.errors:
                    message = f"the fleet {quoted(entry)} has no single root to delegate to"
                    raise Invalid("no-root", value.at, message, "set root in its remit.toml")
        return agents

    def _read_nested(self, value: Value) -> ParsedFleet:
        path = named_path(self._layout.folder, value.text())
        if not os.path.exists(path):
            message = f"there is no fleet at {quoted(value.text())}"
            raise Invalid("no-fleet", value.at, message, "give a path relative to remit.toml")
        self._opened.append(path)
        if len(self._opened) > MOST_FLEETS:
            raise Invalid("too-large", value.at, f"more than {MOST_FLEETS} fleets are nested")
        findings = Findings()
        layout = find_layout(path, findings)
        if layout.partial and layout.folder == self._layout.folder:
            message = f"{quoted(value.text())} is a part of this fleet"
            fix = "give it a remit.toml of its own, which may be empty"
            raise Invalid("cycle", value.at, message, fix)
        if (source := real(layout.source)) in self._trail:
            cycle = (*self._trail[self._trail.index(source) :], source)
            shown = arrows(tuple(position(place).file for place in cycle))
            raise Invalid("cycle", value.at, f"fleets go round in a cycle: {shown}")
        return held_to_lock(_Loader(layout, findings, self._trail, self._opened).read())

    def _surroundings(
        self, files: list[AgentFile], tools: list[dict[str, PythonTool]], inner_agents: list[Agent]
    ) -> Surroundings:
        config, folder = self._config, self._layout.folder
        servers = {name: set(server.tools) for name, server in config.servers.items()}
        for file in files:
            for server, tool in map(mcp_parts, file.declared or ()):
                servers.get(server, set()).update([tool] if tool else [])
        names = dict.fromkeys([*(file.name for file in files), *config.fleets])
        anchors = (config.workspace or Path.cwd(), folder)
        resolver = Resolver((), servers, names, anchors, self._findings)
        # The fleet's deny and ask rules may also name the servers, tools and agents of nested
        # fleets.
        everywhere = defaultdict(set, {name: set(known) for name, known in servers.items()})
        for agent in inner_agents:
            for name, inner in agent.mcp_servers.items():
                everywhere[name].update(inner.tools)
        seen = [*tools, *(agent.python_tools for agent in inner_agents)]
        wide = replace(
            resolver,
            tools=dict.fromkeys(name for visible in seen for name in visible),
            servers=dict(everywhere),
            agents=names | dict.fromkeys(agent.name for agent in inner_agents),
        )
        ask, deny = wide.asking(config.ask), wide.narrowing(config.deny)
        project = cache(lambda: project_instructions(real(folder), self._findings))
        is_project = self._layout.is_project
        for hooks in config.hooks if is_project else ():
            report_other_hooks(hooks, self._findings)
        skills = SkillFolder(self._layout.skills, folder, self._findings)
        return Surroundings(
            folder,
            config,
            resolver,
            ask,
            deny,
            skills,
            project if is_project else None,
            self._layout.is_adoptable,
        )

    def _by_name(self, agents: list[Agent]) -> dict[str, Agent]:
        named: dict[str, Agent] = {}
        for agent in agents:
            if (first := named.setdefault(agent.name, agent)) is not agent:
                message = f"the name {quoted(agent.name)} is already taken by {first.at}"
                findings = self._findings.about(agent.name)
                findings.error("duplicate-name", agent.at, message, "rename one of them")
        return named

    def _check_overrides(self, names: set[str]) -> None:
        for name, value in self._config.overrides.items():
            if name not in names and not self._layout.partial:
                message = f"{quoted(name)} is not an agent file of this fleet"
                self._findings.error(
                    "unknown-agent",
                    value.at,
                    message,
                    did_you_mean(name, names) or "to define an agent here, give it a prompt",
                )

    def _root(self, agents: dict[str, Agent], own: list[Agent]) -> str | None:
        named = self._config.root
        if named in agents:
            return named
        if named and not self._layout.partial:
            at = self._config.table.entries["root"].at
            message = f"the root {quoted(named)} is not an agent of this fleet"
            self._findings.error("unknown-agent", at, message, did_you_mean(named, agents))
            return None
        candidates = [agent.name for agent in own] or list(self._config.fleets)
        return only_root({name: agents[name] for name in candidates if name in agents})

    def _fleet(self, agents: dict[str, Agent], root: str | None, files: list[AgentFile]) -> Fleet:
        config, layout = self._config, self._layout
        inner = [parsed.fleet for parsed in self._nested.values()]
        calls = call_limits(config.calls, agents, self._nested_calls(), self._findings)
        protected = [*map(real, self._protected), *(p for fleet in inner for p in fleet.protected)]
        named = [
            layout.folder / os.path.expanduser(v.json)
            for v in config.fleets.values()
            if isinstance(v.json, str)
        ]
        ways = [layout.given or layout.source, *self._protected, *named]
        links = [link for way in ways for link in links_on_the_way(way)]
        projects = [real(layout.folder), *(p for fleet in inner for p in fleet.projects)]
        projects += [fleet.workspace for fleet in inner if fleet.workspace]
        # A trigger belongs to the whole fleet, and may start an agent that is not in a part of it.
        triggers = {} if layout.partial else config.triggers
        own_texts = authors_texts(files, agents.values(), config)
        return Fleet(
            name=layout.name,
            path=layout.source if layout.partial else _given(layout),
            agents=agents,
            root=root,
            model=config.model or "local",
            workspace=config.workspace,
            limits=replace(config.limits, calls=calls),
            protected=tuple(dict.fromkeys(protected)),
            links=tuple(
                dict.fromkeys([*links, *(link for fleet in inner for link in fleet.links)])
            ),
            projects=tuple(dict.fromkeys(projects)),
            folder=layout.folder,
            id=config.id,
            digest=fleet_digest(agents, calls),
            adoptable=layout.is_adoptable,
            triggers=read_triggers(triggers, agents, root, self._findings),
            texts=(*own_texts, *(text for fleet in inner for text in fleet.texts)),
        )

    def _nested_calls(self) -> list[tuple[str, int]]:
        return [item for r in self._nested.values() for item in r.fleet.limits.calls.items()]


def _given(layout: Layout) -> Path:
    """A path that loads the same fleet again."""
    shadowed = layout.source != layout.folder / "agents" and os.path.isdir(layout.folder / "agents")
    return layout.source if shadowed else layout.folder
