"""Every tool by which each agent of a fleet can cause each effect."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from remit.analysis.values import ANY_AGENT, AgentReport, Report
from remit.core.values import Effect


class EffectSource(NamedTuple):
    """The tools that `holder` has for one effect, each with what guards its calls.

    With `start_is_gated`, every way to `holder` passes a delegation that needs approval.
    """

    holder: AgentReport
    tools: list[tuple[str, str | None]]
    start_is_gated: bool


class EffectSources:
    def __init__(self, report: Report) -> None:
        self._agents = {agent.key: agent for agent in report.agents}
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._unasked_children: defaultdict[str, list[str]] = defaultdict(list)
        for edge in report.edges:
            children = list(self._agents) if edge.child == ANY_AGENT else [edge.child]
            self._children[edge.parent] += children
            self._unasked_children[edge.parent] += [] if edge.gated else children

    def of(self, agent: AgentReport) -> dict[Effect, list[EffectSource]]:
        """The agent itself comes first, and then the nearest of those below it."""
        unasked = _reached(agent.key, self._unasked_children)
        found: dict[Effect, list[EffectSource]] = {effect: [] for effect in agent.abilities}
        for key in _reached(agent.key, self._children):
            holder = self._agents[key]
            for effect, ability in holder.abilities.items():
                tools = [(tool, _guard(gated, targeted)) for tool, gated, targeted in ability.tools]
                if tools:
                    found.setdefault(effect, []).append(
                        EffectSource(holder, tools, key not in unasked)
                    )
        return found


def _guard(gated: bool, targeted: bool) -> str | None:
    return "with approval" if gated else "unasked only to trusted targets" if targeted else None


def _reached(start: str, children: Mapping[str, Sequence[str]]) -> dict[str, None]:
    reached, queue = {start: None}, [start]
    for key in queue:
        fresh = [child for child in children.get(key, ()) if child not in reached]
        reached |= dict.fromkeys(fresh)
        queue += fresh
    return reached
