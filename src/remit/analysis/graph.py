"""Agents as either reading sees them, and what each can cause through the others."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from remit.analysis.values import Ability, AgentReport, Edge
from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.resolving.reach import Routes
from remit.fleet.syntax.agent_file import AgentFile
from remit.policy.builtins import BUILTINS


class _Way(NamedTuple):
    """Whether a path to an effect may use gated tools, assumed effects and targeted tools."""

    gated: bool
    assumed: bool
    targeted: bool = False


_ANY_WAY = _Way(gated=True, assumed=True, targeted=True)
# The most telling proof comes first.
_WAYS = (
    _Way(gated=False, assumed=False),
    _Way(gated=False, assumed=True),
    _Way(gated=False, assumed=True, targeted=True),
    _ANY_WAY,
)


@dataclass(frozen=True, slots=True)
class Holding:
    """A tool that an agent holds. Those of its effects that are `gated` always need approval.

    A `targeted` one needs approval unless its targets are trusted.
    """

    tool: str
    at: Position
    effects: frozenset[Effect]
    gated: frozenset[Effect] = frozenset()
    assumed: bool = False
    targeted: bool = False

    @property
    def ungated(self) -> frozenset[Effect]:
        return self.effects - self.gated


@dataclass(frozen=True, slots=True)
class AgentNode:
    """A node with no name only passes a delegation on, and is left out of paths.

    An `unlisted` agent has its tools by default. A `confined` one runs commands in a sandbox.
    """

    key: str
    name: str
    holdings: tuple[Holding, ...] = ()
    edges: tuple[Edge, ...] = ()
    holds: tuple[str, ...] = ()
    unlisted: bool = False
    confined: bool = False

    def holding(self, effect: Effect, way: _Way = _ANY_WAY) -> Holding | None:
        """The tool that best shows `effect`: a built-in first, then the one with fewest effects."""
        found = (
            holding
            for holding in self.holdings
            if effect in (holding.effects if way.gated else holding.ungated)
            and (way.assumed or not holding.assumed)
            and (way.targeted or not holding.targeted)
        )
        return min(found, key=lambda h: (h.tool not in BUILTINS, len(h.effects)), default=None)


class Graph:
    def __init__(self, nodes: Iterable[AgentNode]) -> None:
        self.nodes = {node.key: node for node in nodes}
        self._routes = {way: self._routes_to_effects(way) for way in _WAYS}

    def _routes_to_effects(self, way: _Way) -> dict[Effect, Routes]:
        nodes = self.nodes.values()
        children = {n.key: [e.child for e in n.edges if way.gated or not e.gated] for n in nodes}
        return {
            effect: Routes(children, (node.key for node in nodes if node.holding(effect, way)))
            for effect in Effect
        }

    def ability(self, node: AgentNode, effect: Effect) -> Ability | None:
        for way, routes in self._routes.items():
            if node.key in routes[effect]:
                chain = [self.nodes[key] for key in routes[effect].route(node.key)]
                holding = chain[-1].holding(effect, way)
                assert holding
                path = (*(each.name for each in chain if each.name), holding.tool, effect.value)
                own = tuple(
                    (h.tool, effect in h.gated, h.targeted and effect not in h.gated)
                    for h in node.holdings
                    if effect in h.effects
                )
                targeted = way.targeted and not way.gated
                return Ability(bool(own), way.gated, path, holding.assumed, targeted, own)
        return None

    def reported(self, node: AgentNode, file: AgentFile, description: str) -> AgentReport:
        abilities = {effect: found for effect in Effect if (found := self.ability(node, effect))}
        at, declared = file.at, file.declared
        return AgentReport(node.key, node.name, at, description, declared, node.holds, abilities)


def unique_keys(names: Sequence[str]) -> list[str]:
    """The first agent of each name keeps it. No name can hold a tab, so the others cannot clash."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}\t{seen[name]}")
    return keys
