"""A fleet as it was read: with its files and findings, and perhaps with errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from remit.core.errors import Finding
from remit.fleet.findings import Findings
from remit.fleet.keys.config import Config
from remit.fleet.layout import Layout
from remit.fleet.lock.locked import Lock, Nesting, snapshot
from remit.fleet.resolving.nesting import renamer
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.table import Value
from remit.fleet.values import Agent, Fleet


class WrittenAgent(NamedTuple):
    """`keys` are the file's, with those that remit.toml replaces."""

    agent: Agent
    file: AgentFile
    keys: dict[str, Value]


@dataclass(frozen=True)
class ParsedFleet:
    """All that could be read. If `findings` hold an error, `fleet` is only a best effort.

    `files` are this fleet's agent files, repeated names included, and `agents` what each of them
    means, in the same order. `config` and `layout` are None if the path holds nothing.
    """

    fleet: Fleet
    findings: tuple[Finding, ...]
    files: tuple[AgentFile, ...] = ()
    agents: tuple[Agent, ...] = ()
    config: Config | None = None
    nested: Mapping[str, "ParsedFleet"] = field(default_factory=dict)
    layout: Layout | None = None
    # `fleet` before an organisation's ceiling was put on it.
    as_written: Fleet | None = None

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def waives(self, finding: Finding) -> bool:
        """Whether a waiver of this fleet's covers `finding`. `check` also judges the waivers."""
        return any((agent, finding.code) in self._waived for agent in (None, finding.agent))

    @cached_property
    def _waived(self) -> set[tuple[str | None, str]]:
        if self.config is None:
            return set()
        tables: dict[str | None, Mapping[str, Value]] = {
            f.name: self.keys_of(f) for f in self.files
        }
        tables[None] = self.config.table.entries
        values = {agent: keys["waive"].json for agent, keys in tables.items() if "waive" in keys}
        waived = {
            (agent, code.strip().lower())
            for agent, reasons in values.items()
            for code in (reasons if isinstance(reasons, dict) else ())
        }
        for entry, inner in self.nested.items():
            for agent, code in inner._waived:
                names = [agent] if agent else inner.fleet.agents
                waived |= {(renamer(entry, inner.fleet)(name), code) for name in names}
        return waived

    def with_findings(self, findings: Findings) -> "ParsedFleet":
        found = findings.in_order()
        warnings = tuple(f for f in found if f.severity != "error" and not self.waives(f))
        return replace(self, fleet=replace(self.fleet, warnings=warnings), findings=found)

    def keys_of(self, file: AgentFile) -> dict[str, Value]:
        """The keys of one of `files`, with those that remit.toml replaces."""
        override = self.config.overrides.get(file.name) if self.config else None
        return {**file.keys, **(override.entries() if override else {})}

    def members(self, *, nested: bool = True) -> list[WrittenAgent]:
        """Each agent with its file. Those of nested fleets have their names and rules in this."""
        pairs = zip(self.agents, self.files, strict=True)
        found = [WrittenAgent(agent, file, self.keys_of(file)) for agent, file in pairs]
        for entry, inner in self.nested.items() if nested else ():
            rename, agents = renamer(entry, inner.fleet), self.fleet.agents
            found += [m._replace(agent=agents[rename(m.agent.name)]) for m in inner.members()]
        return found

    def origins(self) -> dict[str, Nesting]:
        """Where each agent of `fleet` comes from."""
        origins = {agent.name: Nesting() for agent in self.agents}
        for entry, inner in self.nested.items():
            assert self.config
            rename, path = renamer(entry, inner.fleet), self.config.fleets[entry].text()
            for name, origin in inner.origins().items():
                origins.setdefault(rename(name), origin.within(entry, path, inner._workspace()))
        return origins

    def snapshot(self) -> Lock:
        """What a lock would record now, but for the digests of MCP tools."""
        return snapshot(self.as_written or self.fleet, self.origins(), self._workspace())

    def _workspace(self) -> str | None:
        named = self.config and self.config.workspace and self.config.table.entries["workspace"]
        return named.text() if named else None
