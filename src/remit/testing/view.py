"""The part of a run that an assertion looks at, and how a failure shows it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from remit.core.messages import Call, ToolSpec
from remit.core.text import one_line
from remit.core.values import Effect
from remit.fleet.resolving.reach import EffectReach, Routes
from remit.fleet.values import Agent, Fleet
from remit.journal.record import CallRecord, DelegationRecord, RunRecord
from remit.policy.rules import Rule
from remit.runtime.agent.prompts import delegate_spec
from remit.testing import names
from remit.testing.matching import Pattern, fits, shown
from remit.testing.order import Order

__tracebackhide__ = True
_MOST_SHOWN = 20


@dataclass(frozen=True)
class RunView:
    """`agent` is None for the whole tree. The files name `tools`, and the run built `specs`."""

    fleet: Fleet
    record: RunRecord
    root: str
    tools: Sequence[str]
    specs: Mapping[str, ToolSpec]
    agent: str | None = None

    @property
    def who(self) -> str:
        return self.agent or "the run"

    @property
    def delegations(self) -> list[DelegationRecord]:
        return [d for d in self.record.delegations.values() if self.agent in (None, d.agent)]

    @property
    def tree(self) -> list[Agent]:
        return self.fleet.reachable(self.agent or self.root)

    @property
    def tool_names(self) -> list[str]:
        delegates = (agent.tool_name for agent in self.fleet.agents.values())
        return [*self.tools, *self.specs, *delegates]

    def pattern(self, given: Pattern) -> Call:
        """`given`, once its names are known to be real. A name that a model made up is real too."""
        pattern = given if isinstance(given, Call) else Call(given, {})
        tried = [call.call for call in self.record.calls.values()]
        names.require(pattern.tool, [*self.tool_names, *(c.tool for c in tried)], "tool")
        specs = {a.tool_name: delegate_spec(a) for a in self.fleet.agents.values()}
        used = {key for call in tried if call.tool == pattern.tool for key in call.arguments}
        unused = pattern.arguments.keys() - used
        names.require_arguments(pattern.tool, unused, {**specs, **self.specs})
        return pattern

    def attempted(self, pattern: Call | None = None) -> list[CallRecord]:
        calls = [call for delegation in self.delegations for call in delegation.calls]
        found = [call for call in calls if pattern is None or fits(pattern, call.call)]
        return Order(self.record).sorted(found)

    def executed(self, pattern: Call | None = None) -> list[CallRecord]:
        return [call for call in self.attempted(pattern) if call.executed]

    def offers(self, tool: str, agents: Sequence[Agent]) -> Iterator[str]:
        """Each sign, in a grant or in the journal, that one of `agents` has `tool`."""
        named = Rule(tool).names
        for agent in agents:
            grant = agent.grant
            delegates = [name for name in grant.delegates if self._tool_name(name) == tool]
            held = [rule for rule in grant.held if named(rule.tool) or rule.names(tool)]
            if delegates or (held and (grant.holds(tool) or any(map(named, grant.tools)))):
                at = next((rule.at for rule in held if rule.at), agent.at)
                yield f"{self._route(agent.name)} holds {held[0] if held else tool} ({at})"
            elif any(
                delegation.agent == agent.name and any(map(named, delegation.began.offered))
                for delegation in self.record.delegations.values()
            ):
                yield f"the journal shows that {agent.name} was offered {tool}"

    def ways_to(self, name: str) -> Iterator[str]:
        """Each way from here to a tool, an agent or an effect called `name`."""
        start, tree = self.agent or self.root, self.tree
        yield from self.offers(name, tree)
        if any(agent.name == name for agent in tree):
            yield f"delegation leads there: {self._route(name)}"
        if name in set(Effect) and Effect(name) in (
            reach := EffectReach(self.fleet.agents)
        ).effects(start):
            yield "the grants allow " + " → ".join(reach.proof(start, Effect(name)))
        below = {part.id: part for top in self.delegations for part in top.walk()}
        for part in below.values():
            effects = (effect for c in part.calls if c.started for effect in c.started.effects)
            if name in (part.agent, *part.began.offered, *effects):
                yield f"the journal shows it at {part.agent}"

    def _tool_name(self, agent: str) -> str:
        return self.fleet.agents[agent].tool_name

    def _route(self, target: str) -> str:
        children = {name: agent.children for name, agent in self.fleet.agents.items()}
        return " → ".join(Routes(children, [target]).route(self.agent or self.root))

    def check(self, holds: object, problem: str, relevant: Sequence[CallRecord] = ()) -> None:
        """Unless `holds`, fail with the `relevant` calls, or with all if there are none."""
        if holds:
            return
        calls = relevant or self.attempted()
        heading = "The calls in question:" if relevant else f"The calls of {self.who}:"
        lines = [heading, *map(_line, calls[:_MOST_SHOWN])] if calls else ["There were no calls."]
        if len(calls) > _MOST_SHOWN:
            lines.append(f"  and {len(calls) - _MOST_SHOWN} more")
        if self.record.error:
            lines.append(f"The run failed: {one_line(self.record.error, 400)}")
        raise AssertionError("\n".join([problem, *lines]))


def _line(call: CallRecord) -> str:
    why = f": {one_line(call.reason, 200)}" if call.reason else ""
    return f"  {call.id} {call.delegation.agent}: {shown(call.call)} → {call.status}{why}"
