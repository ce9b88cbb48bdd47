"""What `check` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from remit.core.errors import Finding, Position, Severity
from remit.core.values import Effect, Label
from remit.fleet.values import Trigger
from remit.policy.approvers import Approvers

Runner: TypeAlias = Literal["remit", "claude-code"]
# The child of an edge that leads to whichever agent the model names. Only Claude Code has these.
ANY_AGENT = "*"
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True)
class Ability:
    """One effect that an agent can cause.

    It is `held` if a tool of the agent's own has it, and `gated` if every way to it needs
    approval. `path` proves it, by an ungated way if there is one: `lead, fixer, Edit, write`.
    It is `assumed` if that ends in an MCP tool of which nothing is known, and `targeted` if it
    goes unasked only to trusted targets. `tools` are the agent's own that have the effect, each
    with whether it is gated and whether it is targeted.
    """

    held: bool
    gated: bool
    path: tuple[str, ...]
    assumed: bool = False
    targeted: bool = False
    tools: tuple[tuple[str, bool, bool], ...] = field(default=(), compare=False)

    @property
    def direct(self) -> bool:
        """Whether `path` passes no delegate."""
        return len(self.path) == 3


@dataclass(frozen=True, slots=True)
class AgentReport:
    """`key` is the name, made unique where names repeat. `holds` are its rules, less delegates.

    `deny` and `ask` are the rules of those kinds that bind it, its own and the fleet's.
    `changes_git` says whether its commands can change the repository.
    """

    key: str
    name: str
    at: Position
    description: str
    declared: tuple[str, ...] | None
    holds: tuple[str, ...]
    abilities: Mapping[Effect, Ability]
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    changes_git: str | None = None

    @property
    def effects(self) -> list[Effect]:
        return [effect for effect, ability in self.abilities.items() if ability.held]

    @property
    def reach(self) -> list[Effect]:
        return list(self.abilities)

    @property
    def gated(self) -> list[Effect]:
        return [effect for effect, ability in self.abilities.items() if ability.gated]

    @property
    def targeted(self) -> list[Effect]:
        return [effect for effect, ability in self.abilities.items() if ability.targeted]


@dataclass(frozen=True, slots=True)
class Edge:
    """`parent` can start `child`. Both are keys, or `child` is ANY_AGENT."""

    parent: str
    child: str
    gated: bool = False
    grader: bool = False


@dataclass(frozen=True, slots=True)
class Pause:
    """A tool whose calls the flow rule can hold for approval, and the path of each label to it.

    With `after_failure`, `untrusted` arrives only in the error of a delegation that failed.
    """

    agent: str
    tool: str
    labels: Mapping[Label, tuple[str, ...]]
    after_failure: bool = False


@dataclass(frozen=True, slots=True)
class Destination:
    """A `host` to which `agent` can carry data `by` a tool, or by its model. `*` is any host."""

    host: str
    agent: str
    by: str


@dataclass(frozen=True, slots=True)
class CredentialUse:
    """`agent` can use the credential `name` `by` a tool, for `routes`.

    With no routes, that tool can read the value itself. `untrusted` is a way by which untrusted
    text can reach the agent, if there is one.
    """

    name: str
    agent: str
    by: str
    routes: tuple[str, ...]
    untrusted: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Waived:
    finding: Finding
    reason: str


@dataclass(frozen=True)
class Report:
    """`findings` are worst first, and leave out those that are `waived`."""

    name: str
    reading: Runner
    root: str | None
    agents: tuple[AgentReport, ...]
    edges: tuple[Edge, ...]
    findings: tuple[Finding, ...]
    waived: tuple[Waived, ...] = ()
    pauses: tuple[Pause, ...] = ()
    hosts: tuple[Destination, ...] = ()
    approvers: tuple[Approvers, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    credentials: tuple[CredentialUse, ...] = ()

    def abilities_of(self, name: str) -> Mapping[Effect, Ability]:
        return next(agent.abilities for agent in self.agents if agent.name == name)

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def passes(self, *, strict: bool = False) -> bool:
        return not self.count("error") and not (strict and self.count("warning"))
