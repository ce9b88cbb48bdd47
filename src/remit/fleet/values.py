"""A loaded fleet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from remit.core.errors import Finding, Position, RemitError
from remit.core.messages import Effort
from remit.core.values import Effect, Json, JsonObject
from remit.fleet.schema import Schema
from remit.fleet.sources import Sources
from remit.fleet.syntax.entries import WrittenRule
from remit.policy import commands, hosts
from remit.policy.builtins import AGENT
from remit.policy.grant import Declaration, Grant, SandboxGrant
from remit.policy.rules import Rule

DEFAULT_MAX_TURNS = 50


class FleetError(RemitError):
    """Every error that keeps a fleet from loading."""

    def __init__(self, findings: tuple[Finding, ...]) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings = findings


@dataclass(frozen=True, slots=True)
class Limits:
    depth: int = 4
    delegations: int = 100
    parallel: int = 16
    tokens: int | None = None
    dollars: float | None = None
    dollars_per_day: float | None = None
    seconds: float | None = None
    calls: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Trigger:
    """`[triggers.NAME]`: a `webhook` or a `cron` schedule that gives `task` to `agent`.

    A webhook with no `events` takes them all.
    """

    name: str
    at: Position
    agent: str
    task: Json
    webhook: str | None = None
    secret_env: str | None = None
    events: tuple[str, ...] = ()
    runs_per_hour: int | None = None
    cron: str | None = None
    timezone: str | None = None


@dataclass(frozen=True, slots=True)
class ExampleStep:
    """One call of a worked example. For a delegation, `tool` is the delegate's `tool_name`."""

    tool: str
    arguments: JsonObject
    result: str


@dataclass(frozen=True, slots=True)
class Example:
    brief: Json
    steps: tuple[ExampleStep, ...]
    answer: Json


@dataclass(frozen=True, slots=True)
class Grader:
    agent: str
    attempts: int = 3


@dataclass(frozen=True, slots=True)
class Ceiling:
    """The `effects` key: all that an agent, and every agent below it, may cause."""

    effects: frozenset[Effect]
    at: Position


@dataclass(frozen=True, slots=True)
class OrganisationCeiling:
    """One ceiling's file. `keys` locates its keys. None for `models` or `hosts` allows any."""

    at: Position
    keys: Mapping[str, Position]
    deny: tuple[WrittenRule, ...]
    ask: tuple[WrittenRule, ...]
    models: tuple[str, ...] | None
    hosts: tuple[str, ...] | None
    dollars_per_day: float | None
    unsandboxed: bool

    def allows_model(self, spec: str) -> bool:
        """Options such as `,effort=low` are no part of a model's name."""
        name = re.sub(r"\s|^pydantic-ai:|(,\s*\w+\s*=[^,]*)+$", "", spec.lower())
        return self.models is None or any(commands.matches(each, name) for each in self.models)

    def allows_host(self, host: str) -> bool:
        """`host` may be a pattern itself, all of whose hosts must then be allowed."""
        return self.hosts is None or any(hosts.matches(each, host) for each in self.hosts)

    def refusal(self, what: str, key: str) -> str:
        if key not in self.keys:
            return f"{what}, and could get round the organisation's ceiling in {self.at.file}"
        return f"{what}, which the organisation's ceiling forbids ({key}, at {self.keys[key]})"


@dataclass(frozen=True, slots=True)
class PythonTool:
    """A `@tool` function as its syntax tree declares it. `digest` covers the code it can import."""

    name: str
    file: Path
    at: Position
    declaration: Declaration
    sandboxed: bool
    digest: str


@dataclass(frozen=True, slots=True)
class McpServer:
    """`[mcp.NAME]`. `locked` maps each tool in remit.lock to its digest; None means no lock.

    `deny` holds the deny and ask rules of every fleet above the server, since it cannot ask.
    """

    name: str
    at: Position
    folder: Path
    command: tuple[str, ...] = ()
    url: str | None = None
    token_env: str | None = None
    sandbox: SandboxGrant = field(default_factory=SandboxGrant)
    write: tuple[str, ...] = ()
    tools: Mapping[str, Declaration] = field(default_factory=dict)
    locked: Mapping[str, str] | None = None
    deny: tuple[Rule, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    headers_env: Mapping[str, str] = field(default_factory=dict)

    @property
    def sends_authorization(self) -> bool:
        """Whether a variable fills that header, which leaves no room for an OAuth login."""
        return bool(self.token_env) or "authorization" in map(str.lower, self.headers_env)


@dataclass(frozen=True, slots=True)
class Document:
    """A Markdown file of the fleet's own that is shown to a model. `path` is as it was named."""

    path: Path
    text: str


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill that is not `offered` is loaded only where an agent's `skills` key names it."""

    name: str
    description: str
    body: Document
    offered: bool = True


@dataclass(frozen=True, slots=True)
class Instructions:
    """The instruction files that an agent is given.

    `own` are those of the `project` that the agent belongs to, if any. Without a project, it is
    given the workspace's, whether or not its rules let it read them. `scoped` are the project's
    files that apply only to some paths, each with its patterns.
    """

    project: Path | None = None
    own: tuple[Document, ...] = ()
    scoped: tuple[tuple[Path, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Memory:
    """`folder` is relative to Remit's state. `imported` is what Claude Code keeps for the agent."""

    scope: str
    folder: str
    imported: Path | None = None


@dataclass(frozen=True)
class Agent:
    """An agent, with overrides, defaults and the fleet's own rules applied.

    An agent of a `[fleets]` entry is named `ENTRY` if it is that fleet's root, else `ENTRY/NAME`.
    `tool_name` is the name under which a parent calls it. `model` has its alias resolved, and is
    None for the run's model. `workspace` is set only where a nested fleet names its own.
    `skills` are those that its Skill tool can load.
    """

    name: str
    tool_name: str
    at: Position
    description: str = ""
    prompt: str = ""
    grant: Grant = field(default_factory=Grant)
    input: Schema | None = None
    output: Schema | None = None
    min_delegations: int = 0
    max_turns: int = DEFAULT_MAX_TURNS
    grader: Grader | None = None
    examples: tuple[Example, ...] = ()
    model: str | None = None
    effort: Effort | None = None
    workspace: Path | None = None
    search: str | None = None
    python_tools: Mapping[str, PythonTool] = field(default_factory=dict)
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    ceiling: Ceiling | None = None
    instructions: Instructions | None = None
    preloaded: tuple[Skill, ...] = ()
    skills: tuple[Skill, ...] = ()
    memory: Memory | None = None

    @property
    def documents(self) -> tuple[Document, ...]:
        """The fleet's own files that it may be shown, besides its prompt."""
        own = self.instructions.own if self.instructions else ()
        return (*own, *(skill.body for skill in (*self.preloaded, *self.skills)))

    @property
    def reads_instructions(self) -> bool:
        """Whether it is given the workspace's instruction file, beyond what its rules allow."""
        return self.instructions is not None and self.instructions.project is None

    @property
    def children(self) -> tuple[str, ...]:
        """Every agent that this one can start: its delegates and its grader."""
        return (*self.grant.delegates, *([self.grader.agent] if self.grader else []))

    def position_of(self, child: str) -> Position:
        """The rule that names `child`, or else this agent."""
        named = (rule.at for rule in self.grant.allow if rule == Rule(AGENT, child))
        return next(named, None) or self.at


@dataclass(frozen=True)
class Fleet:
    """`root` is None when several agents could be it; a run must then name one.

    `digest` covers every grant and all tool code, and no absolute path. `protected` and
    `projects` are those of `policy.paths.Places`, nested fleets included. `links` lead to
    the protected places. `texts` are what the fleet's authors wrote in its files, in which a value
    counts as trusted. `broken` are errors in single agents, which only a run of those minds.
    An `adoptable` fleet is a Claude Code project with no remit.toml. `folder` is the whole fleet's,
    even if `path` is only a part of it, and `id` is the one that its remit.toml gives.
    """

    name: str
    path: Path
    agents: Mapping[str, Agent]
    root: str | None = None
    model: str = "local"
    workspace: Path | None = None
    limits: Limits = field(default_factory=Limits)
    protected: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()
    projects: tuple[Path, ...] = ()
    digest: str = ""
    warnings: tuple[Finding, ...] = ()
    texts: tuple[str, ...] = ()
    broken: tuple[Finding, ...] = ()
    adoptable: bool = False
    ceilings: tuple[OrganisationCeiling, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    folder: Path = Path()
    id: str | None = None
    sources: Sources | None = field(default=None, compare=False, repr=False)

    def reachable(self, name: str) -> list[Agent]:
        """The agent `name` and every agent below it, each once.

        Raises FleetError if one of them is `broken`: if it has an error that loading let pass.
        """
        found = {name: self.agents[name]}
        queue = [name]
        for current in queue:
            for child in found[current].children:
                if child not in found and child in self.agents:
                    found[child] = self.agents[child]
                    queue.append(child)
        if errors := tuple(error for error in self.broken if error.agent in found):
            raise FleetError(errors)
        return list(found.values())
