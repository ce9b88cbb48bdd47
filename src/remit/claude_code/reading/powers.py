"""What remit.lock records for Claude Code, where a file can widen while Remit's grant narrows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

from remit.analysis.claims import listed
from remit.claude_code.reading.agents import Subagent
from remit.claude_code.reading.folders import definitions
from remit.claude_code.reading.settings import read_project_settings
from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.findings import Findings
from remit.fleet.layout import SETTINGS
from remit.fleet.load import ParsedFleet

Powers: TypeAlias = Mapping[str, Sequence[str]]


def powers_of(parsed: ParsedFleet) -> dict[str, tuple[str, ...]]:
    """By name, what Claude Code gives the agent files that lie where it loads them."""
    found: dict[str, tuple[str, ...]] = {}
    for agent in _loaded(parsed):
        name = agent.file.name
        found[name] = tuple(dict.fromkeys([*found.get(name, ()), *_powers(agent)]))
    return found


def powers_gained(old: Powers, new: Powers) -> dict[str, str]:
    """Each agent that has grown, and how."""
    return {
        name: f"in Claude Code, {name} gained {listed(gained, 8)}"
        for name, powers in new.items()
        if (gained := [power for power in powers if power not in old.get(name, ())])
    }


def grown_files(old: Powers, parsed: ParsedFleet) -> Iterator[tuple[str, Position, str]]:
    """The name and place of each file that gives more than `old`, and what it gained."""
    for agent in _loaded(parsed):
        for name, what in powers_gained(old, {agent.file.name: _powers(agent)}).items():
            yield name, agent.file.at, what


def _loaded(parsed: ParsedFleet) -> Iterator[Subagent]:
    if not (layout := parsed.layout):
        return
    unheard = Findings()
    # settings.local.json is not committed, so a lock cannot rest on its denials.
    settings = cache(lambda project: read_project_settings(project, unheard, SETTINGS[:1]))
    for found, place in definitions(
        layout, layout.source if layout.partial else layout.folder, unheard
    ):
        if place.home != "loose":
            yield Subagent(found.file.name, found, place.home, settings(place.project), unheard)


def _powers(agent: Subagent) -> list[str]:
    powers = [effect.value for effect in Effect if agent.node.holding(effect)]
    return powers + ["delegation"] * bool(agent.opens) + ["bypassPermissions"] * (not agent.asks)
