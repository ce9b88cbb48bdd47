"""An agent's grant: its rules, what its tools declare, and its additions to the sandbox."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from remit.core.values import Effect, Label
from remit.policy.approvers import Approvers
from remit.policy.builtins import AGENT, BASH, BUILTINS, WRITERS
from remit.policy.routes import Route, parse_route
from remit.policy.rules import Rule

BOTH_LABELS = frozenset(Label)


@dataclass(frozen=True, slots=True)
class Declaration:
    """What a tool can cause, what its results carry, and which hosts it is bound to.

    `targets` are the arguments that say where its effect goes: a call waits unless their values
    are trusted. The defaults are those of an MCP tool that remit.toml does not describe.
    """

    effects: frozenset[Effect] = frozenset(Effect) - {Effect.STATE}
    labels: frozenset[Label] = BOTH_LABELS
    approval: bool = True
    hosts: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class SandboxGrant:
    """The `sandbox` key. Paths are as written: absolute, `~/`, or relative to the workspace.

    `network` holds the text of routes, each in its one spelling.
    """

    off: bool = False
    read: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    scratch: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    copy: bool = False

    @property
    def routes(self) -> tuple[Route, ...]:
        return tuple(map(parse_route, self.network))

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(route.host for route in self.routes))


_BUILTINS = {name: Declaration(row.effects, row.labels, False) for name, row in BUILTINS.items()}


@dataclass(frozen=True)
class Grant:
    """`ask` and `deny` include the fleet's. `declared` describes Python and MCP tools by name."""

    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    declared: Mapping[str, Declaration] = field(default_factory=dict)
    sandbox: SandboxGrant = SandboxGrant()
    approvers: tuple[Approvers, ...] = ()

    def holds(self, tool: str) -> bool:
        """Whether the model is offered `tool`: a rule allows it, and no bare rule denies it."""
        removed = any(rule.scope is None and rule.names(tool) for rule in self.deny)
        return tool != AGENT and not removed and any(rule.names(tool) for rule in self.allow)

    @property
    def tools(self) -> tuple[str, ...]:
        """The tools held, in the order written. `mcp__server` stands for all of that server's."""
        return tuple(filter(self.holds, dict.fromkeys(rule.tool for rule in self.allow)))

    @property
    def known_tools(self) -> tuple[str, ...]:
        """The tools held, then the declared ones of each server that is granted whole."""
        return tuple(dict.fromkeys([*self.tools, *filter(self.holds, self.declared)]))

    @property
    def delegates(self) -> tuple[str, ...]:
        denied = {rule.scope for rule in self.deny if rule.tool == AGENT}
        named = (rule.scope for rule in self.allow if rule.tool == AGENT and rule.scope)
        return () if None in denied else tuple(dict.fromkeys(n for n in named if n not in denied))

    def rules_for(self, *tools: str) -> tuple[Rule, ...]:
        """The allow rules of those of `tools` that are held."""
        held = [tool for tool in tools if self.holds(tool)]
        return tuple(rule for rule in self.allow if any(map(rule.names, held)))

    @property
    def held(self) -> tuple[Rule, ...]:
        """The allow rules that are in force."""
        tools = set(self.tools)
        rules = (rule for rule in self.allow if rule.tool in tools)
        return (*dict.fromkeys(rules), *(Rule(AGENT, name) for name in self.delegates))

    @property
    def barred_hosts(self) -> tuple[str, ...]:
        """The scopes that are taken out of `sandbox.network`. Commands cannot ask."""
        return tuple(str(rule.scope) for rule in (*self.deny, *self.ask) if rule.names_hosts)

    def declaration(self, tool: str) -> Declaration:
        if tool == BASH:
            return self._bash()
        return _BUILTINS.get(tool) or self.declared.get(tool) or Declaration()

    def _bash(self) -> Declaration:
        if self.sandbox.off:
            return Declaration(approval=False)
        effects = set(BUILTINS[BASH].effects)
        for route in self.sandbox.routes:
            effects |= {Effect.FETCH, Effect.SEND} if route.sends else {Effect.FETCH}
        if self.rules_for(*WRITERS):
            effects.add(Effect.WRITE)
        return Declaration(frozenset(effects), approval=False, hosts=self.sandbox.hosts)

    @property
    def effects(self) -> frozenset[Effect]:
        """The agent's own effects, without those of its delegates."""
        return union(self.declaration(tool).effects for tool in self.known_tools)


def union(sets: Iterable[frozenset[Effect]]) -> frozenset[Effect]:
    return frozenset[Effect]().union(*sets)
