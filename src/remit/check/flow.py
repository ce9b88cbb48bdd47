"""The calls that the flow rule can pause: every way by which a label could reach an open exit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from remit.analysis.values import Pause
from remit.check.holdings import always_asks
from remit.core.values import Label
from remit.fleet.resolving.reach import Routes
from remit.fleet.values import Agent, Trigger
from remit.policy.flow import carries_no_text, is_open_exit


def pauses(agents: Mapping[str, Agent], triggers: Sequence[Trigger] = ()) -> tuple[Pause, ...]:
    """Tools that need approval anyway, or whose targets decide, are left out."""
    payloads = _payloads(triggers)
    private = _Spread(agents, payloads, Label.PRIVATE)
    untrusted = _Spread(agents, payloads, Label.UNTRUSTED, dropped=True)
    # An answer's schema can remove the label `untrusted`, but an error always carries it.
    in_errors = _Spread(agents, payloads, Label.UNTRUSTED)
    found = []
    for name, agent in agents.items():
        if name not in private or name not in in_errors:
            continue
        spread = untrusted if name in untrusted else in_errors
        labels = {Label.PRIVATE: private.path(name), Label.UNTRUSTED: spread.path(name)}
        found += [
            Pause(name, tool, labels, after_failure=spread is in_errors)
            for tool in agent.grant.known_tools
            if is_open_exit(agent.grant, tool)
            and not always_asks(agent.grant, tool)
            and not agent.grant.declaration(tool).targets
        ]
    return tuple(found)


def untrusted_paths(
    agents: Mapping[str, Agent], triggers: Sequence[Trigger]
) -> dict[str, tuple[str, ...]]:
    """For each agent that untrusted text can reach, one way by which it does."""
    spread = _Spread(agents, _payloads(triggers), Label.UNTRUSTED)
    return {name: spread.path(name) for name in agents if name in spread}


def _payloads(triggers: Sequence[Trigger]) -> dict[str, str]:
    return {each.agent: f"webhook {each.name}" for each in triggers if each.webhook}


class _Spread:
    """Which agents a label can reach.

    It travels up in answers and graders' verdicts, and then down in briefs. It need not be followed
    up a second time, since the parent that sent it down has it already.
    """

    def __init__(
        self,
        agents: Mapping[str, Agent],
        payloads: Mapping[str, str],
        label: Label,
        *,
        dropped: bool = False,
    ) -> None:
        self._sources = {**payloads} | {
            name: tool
            for name, agent in agents.items()
            for tool in reversed(agent.grant.known_tools)
            if label in agent.grant.declaration(tool).labels
        }
        for name, agent in agents.items():
            if agent.memory or agent.reads_instructions:
                self._sources.setdefault(name, "memory" if agent.memory else "instructions")
        mute = {
            n for n, a in agents.items() if dropped and a.output and carries_no_text(a.output.json)
        }
        heard, parents = {}, defaultdict(list)
        for name, agent in agents.items():
            graders = [agent.grader.agent] if agent.grader else []
            heard[name] = [
                *(child for child in agent.grant.delegates if child not in mute),
                *graders,
            ]
            for child in agent.children:
                parents[child].append(name)
        self._up = Routes(heard, self._sources)
        self._down = Routes(parents, (name for name in agents if name in self._up))

    def __contains__(self, name: str) -> bool:
        return name in self._down

    def path(self, name: str) -> tuple[str, ...]:
        """The tool that gives the label, then each agent that carries it to `name`."""
        ancestors = self._down.route(name)
        chain = (*ancestors[:-1], *self._up.route(ancestors[-1]))
        return (self._sources[chain[-1]], *reversed(chain))
