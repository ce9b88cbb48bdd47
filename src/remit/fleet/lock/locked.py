"""What remit.lock records of a fleet: all that it may do, and nothing of this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from remit.core.values import digest
from remit.fleet.findings import Findings
from remit.fleet.layout import LOCK, SETTINGS
from remit.fleet.values import Agent, Fleet, McpServer, Trigger
from remit.policy.builtins import AGENT, READ, SINCE_LOCK_2, WRITERS
from remit.policy.git import REPOSITORY, changes_repository
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.rules import Rule

VERSION = 3


@dataclass(frozen=True)
class LockedAgent:
    """`sandboxed` are its Python tools that run confined. `workspace` is a nested fleet's own."""

    grant: Grant = field(default_factory=Grant)
    grader: str | None = None
    sandboxed: frozenset[str] = frozenset()
    workspace: str | None = None
    memory: str | None = None
    instructions: bool = False


@dataclass(frozen=True)
class LockedServer:
    """`digests` go by the server's own names for its tools. `env` is a digest too."""

    command: tuple[str, ...] = ()
    url: str | None = None
    token_env: str | None = None
    sandbox: SandboxGrant = field(default_factory=SandboxGrant)
    write: tuple[str, ...] = ()
    deny: tuple[Rule, ...] = ()
    digests: Mapping[str, str] = field(default_factory=dict)
    env: str | None = None
    headers_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LockedTrigger:
    """Who can start a run, and how often. `reaches` tells a reader which agents can then work."""

    agent: str
    reaches: tuple[str, ...] = ()
    webhook: str | None = None
    secret_env: str | None = None
    events: tuple[str, ...] = ()
    runs_per_hour: int | None = None
    cron: str | None = None
    timezone: str | None = None


@dataclass(frozen=True)
class Lock:
    """A server of a nested fleet is named `ENTRY/NAME`. Only `check` reads `claude_code`."""

    agents: Mapping[str, LockedAgent]
    servers: Mapping[str, LockedServer]
    calls: Mapping[str, int]
    workspace: str | None = None
    claude_code: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    version: int = VERSION
    triggers: Mapping[str, LockedTrigger] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Nesting:
    """The nested fleet that an agent comes from: its entries, and its workspace as written."""

    prefix: str = ""
    workspace: str | None = None

    def within(self, entry: str, path: str, workspace: str | None) -> "Nesting":
        """As seen from the fleet that nests `path`, which names `workspace`, under `entry`."""
        own = self.workspace or workspace
        if own and not own.startswith("~"):
            own = os.path.normpath(os.path.join(path, own))
        return Nesting(f"{entry}/{self.prefix}", own)


def snapshot(fleet: Fleet, origins: Mapping[str, Nesting], workspace: str | None) -> Lock:
    """The servers have no digests, since listing their tools would start them."""
    agents = fleet.agents
    return Lock(
        agents={name: _agent(agent, origins[name]) for name, agent in agents.items()},
        servers={
            origins[name].prefix + server.name: _server(server)
            for name, agent in agents.items()
            for server in agent.mcp_servers.values()
        },
        calls=fleet.limits.calls,
        triggers={trigger.name: _trigger(trigger, fleet) for trigger in fleet.triggers},
        workspace=workspace and os.path.normpath(workspace),
    )


def with_digests(agent: Agent, origin: Nesting, lock: Lock) -> Agent:
    """`agent`, offered only the MCP tools on which this lock and any nested one agree."""

    def locked(server: McpServer) -> McpServer:
        digests = lock.servers.get(origin.prefix + server.name, LockedServer()).digests.items()
        agreed = digests if server.locked is None else digests & server.locked.items()
        return replace(server, locked=dict(agreed))

    return replace(agent, mcp_servers={n: locked(s) for n, s in agent.mcp_servers.items()})


def as_known_to(lock: Lock, agent: Agent, findings: Findings) -> Agent:
    """`agent` without what Remit did not yet support when `lock` was written."""
    if (
        lock.version < 3
        and changes_repository(agent.grant) == "yes"
        and not agent.grant.sandbox.off
    ):
        message = f"{LOCK} is older than Remit's support for changing the git repository"
        fix = "run 'remit lock' again; until then, each such change waits for approval"
        findings.warn("older-lock", agent.at, message, fix)
        agent = replace(agent, grant=replace(agent.grant, ask=(*agent.grant.ask, REPOSITORY)))
    if lock.version >= 2:
        return agent
    grant = agent.grant
    keys = {
        "skills": agent.preloaded,
        "memory": agent.memory,
        "instructions": agent.reads_instructions,
    }
    withheld = [tool for tool in grant.tools if tool in SINCE_LOCK_2]
    if withheld := [*withheld, *(key for key, value in keys.items() if value)]:
        message = f"{LOCK} is older than Remit's support for {', '.join(withheld)}, now withheld"
        findings.warn("older-lock", agent.at, message, "run 'remit lock' again")
    return replace(
        agent,
        grant=replace(grant, allow=tuple(r for r in grant.allow if r.tool not in SINCE_LOCK_2)),
        instructions=None if agent.reads_instructions else agent.instructions,
        preloaded=(),
        skills=(),
        memory=None,
    )


def _agent(agent: Agent, origin: Nesting) -> LockedAgent:
    grant = replace(agent.grant, ask=_shared(agent.grant.ask), deny=_shared(agent.grant.deny))
    live = [r for r in grant.allow if r.tool == AGENT and r.scope in grant.delegates]
    live += [rule for rule in grant.allow if grant.holds(rule.tool)]
    return LockedAgent(
        grant=replace(grant, allow=tuple(live)),
        grader=agent.grader.agent if agent.grader else None,
        sandboxed=frozenset(name for name, tool in agent.python_tools.items() if tool.sandboxed),
        workspace=origin.workspace,
        memory=agent.memory.scope if agent.memory else None,
        instructions=agent.reads_instructions,
    )


def _server(server: McpServer) -> LockedServer:
    deny = tuple(
        rule
        for rule in _shared(server.deny)
        if rule.tool in (READ, *WRITERS) or (rule.names_hosts and server.sandbox.network)
    )
    return LockedServer(
        server.command,
        server.url,
        server.token_env,
        server.sandbox,
        server.write,
        deny,
        env=digest(dict(server.env)) if server.env else None,
        headers_env=server.headers_env,
    )


def _trigger(trigger: Trigger, fleet: Fleet) -> LockedTrigger:
    return LockedTrigger(
        trigger.agent,
        tuple(sorted(agent.name for agent in fleet.reachable(trigger.agent))),
        trigger.webhook,
        trigger.secret_env,
        trigger.events,
        trigger.runs_per_hour,
        trigger.cron,
        trigger.timezone,
    )


def _shared(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    """Without one person's local settings, whose absence elsewhere would look like growth."""
    return tuple(rule for rule in rules if not (rule.at and rule.at.file.endswith(SETTINGS[1])))
