"""What a fleet may do that its lock does not allow. Whatever is not shown narrower has grown."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from remit.core.errors import Position
from remit.fleet.findings import listed
from remit.fleet.keys.triggers import takes_event
from remit.fleet.lock.covering import (
    Rules,
    binds,
    catches_all,
    grants_all,
    path_within,
    secret_names,
)
from remit.fleet.lock.locked import Lock, LockedAgent, LockedServer, LockedTrigger
from remit.fleet.resolving.names import tool_name_of
from remit.policy import hosts
from remit.policy.builtins import BASH, FILE_TOOLS, GLOB, GREP, READ, WEB_FETCH, WRITERS
from remit.policy.decision import Policy
from remit.policy.flow import is_open_exit
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.paths import PathRule, Places
from remit.policy.rules import Rule

_NAMING = ", and naming a host lifts the flow rule or the address guard"
_ANYWHERE = Places("/workspace", "/home", "/state")


class Growth(NamedTuple):
    """`agent` is None unless it is about one agent. `at` is None if no rule can be pointed at."""

    agent: str | None
    what: str
    at: Position | None = None


def growth(old: Lock, new: Lock) -> list[Growth]:
    found = [Growth(None, what) for what in _fleet(old, new)]
    found += _lost_rules(old, new)
    for name, agent in new.agents.items():
        before = old.agents.get(name)
        found += _gains(name, (before or LockedAgent()).grant, agent.grant)
        changes = _agent(before, agent) if before else _keys(LockedAgent(), agent)
        found += [Growth(name, f"{name} {what}") for what in changes]
    return list(dict.fromkeys(found))


def _fleet(old: Lock, new: Lock) -> Iterator[str]:
    if old.workspace != new.workspace:
        yield f"the workspace {_moved(old.workspace, new.workspace)}"
    for tool, limit in old.calls.items():
        now = new.calls.get(tool)
        if (now is None or now > limit) and _may_call(new, tool):
            yield f"the limit of {limit} on {tool} " + (f"rose to {now}" if now else "is gone")
    for name, server in new.servers.items():
        changes = _server(old.servers[name], server) if name in old.servers else ["is new"]
        yield from (f"the MCP server {name} {what}" for what in changes)
    for name, trigger in new.triggers.items():
        changes = _trigger(old.triggers[name], trigger) if name in old.triggers else ["is new"]
        yield from (f"the trigger {name} {what}" for what in changes)


def _trigger(old: LockedTrigger, new: LockedTrigger) -> Iterator[str]:
    for key in ("agent", "webhook", "secret_env", "cron", "timezone"):
        if (now := getattr(new, key)) and now != getattr(old, key):
            yield f"changed its {key} to {now}"
    if old.events and not new.events and new.webhook:
        yield "now takes every event"
    yield from (f"now takes {event}" for event in new.events if not takes_event(old.events, event))
    if (new.runs_per_hour or 0) > (old.runs_per_hour or 0):
        yield f"may now start {new.runs_per_hour:,} runs an hour"


def _may_call(lock: Lock, tool: str) -> bool:
    grants = [agent.grant for agent in lock.agents.values()]
    names = {n for g in grants for name in g.delegates for n in (name, name.rpartition("/")[2])}
    return tool in map(tool_name_of, names) or any(grant.holds(tool) for grant in grants)


def _moved(old: str | None, new: str | None) -> str:
    before, after = (f"'{path}'" if path else "the current folder" for path in (old, new))
    return f"moved from {before} to {after}"


def _allowed(old: Grant, new: Grant) -> Iterator[Rule]:
    locked, index = set(old.allow), Rules(old.allow)
    for rule in (rule for rule in new.allow if rule not in locked):
        wider = [wide for wide in index.around(rule) if grants_all(wide, rule)]
        if not wider or (rule.tool == WEB_FETCH and _hosts(map(_host, wider), [_host(rule)])):
            yield rule


def _host(rule: Rule) -> str:
    return hosts.pattern_of(rule.scope or "domain:*")


def _gains(name: str, old: Grant, new: Grant) -> Iterator[Growth]:
    index = Rules(rule for rule in old.allow if rule.tool == WEB_FETCH)
    for rule in _allowed(old, new):
        looks_narrower = index.catching(rule) is not None
        yield Growth(name, f"{name} gained {rule}{_NAMING * looks_narrower}", rule.at)


def _lost_rules(old: Lock, new: Lock) -> Iterator[Growth]:
    """A rule that several agents lost, as they do one of the fleet's, is reported once."""
    losers: dict[str, list[str]] = {}
    for name, agent in new.agents.items():
        if name in old.agents:
            for what in dict.fromkeys(_losses(old.agents[name].grant, agent.grant)):
                losers.setdefault(what, []).append(name)
    for what, names in losers.items():
        yield Growth(None if names[1:] else names[0], f"{listed(names)} {what}")


def _losses(before: Grant, now: Grant) -> Iterator[str]:
    for kind, rules, kept in (("deny", before.deny, ()), ("ask", before.ask, now.ask)):
        for rule in _lost(rules, (*now.deny, *kept), now.sandbox):
            left_with_its_tool = rule.scope is None or binds(rule, before)
            if binds(rule, now) or not left_with_its_tool:
                yield f"lost the {kind} rule {rule}"
    for tool, people in before.approvers:
        lists = [set(each.people) for each in now.approvers if each.tool == tool]
        if not lists:
            yield f"lost the approvers of {tool}"
        elif added := min((others - set(people) for others in lists), key=len):
            yield f"gained {listed(sorted(added))} in the approvers of {tool}"


def _agent(old: LockedAgent, new: LockedAgent) -> Iterator[str]:
    before, now = old.grant, new.grant
    if wider := [t for t in (GREP, GLOB, BASH) if _sees_more(before, now, t)]:
        yield f"sees more files with {', '.join(wider)}, since its Read rules changed"
    for tool in dict.fromkeys([*before.declared, *now.declared]):
        if before.holds(tool) and now.holds(tool):
            yield from _declaration(before, now, tool)
    yield from (
        f"runs {t} unsandboxed" for t in sorted(old.sandboxed - new.sandboxed) if now.holds(t)
    )
    yield from _sandbox(before.sandbox, now.sandbox, writes=bool(now.rules_for(*WRITERS)))
    yield from _keys(old, new)
    if old.workspace != new.workspace:
        yield f"has a workspace that {_moved(old.workspace, new.workspace)}"


def _keys(old: LockedAgent, new: LockedAgent) -> Iterator[str]:
    if new.grader not in (None, old.grader):
        yield f"gained the grader {new.grader}"
    if new.memory not in (None, old.memory):
        yield f"gained memory: {new.memory}"
    if new.instructions and not old.instructions:
        yield "gained the workspace's instructions"


def _lost(old: Sequence[Rule], new: Sequence[Rule], sandbox: SandboxGrant) -> list[Rule]:
    gone = set(old).difference(new)
    kept = Rules(new if gone else ())
    networked = bool(sandbox.network)
    return [
        r for r in old if r in gone and not any(_replaces(n, r, networked) for n in kept.around(r))
    ]


def _replaces(new: Rule, old: Rule, networked: bool) -> bool:
    if old.tool in FILE_TOOLS:
        # A scoped rule binds the other file tools too, and `*.log` binds outside the workspace.
        whole = path_within(None, new.scope)
        return bool(old.scope) and not whole and new.tool == old.tool and catches_all(new, old)
    if networked and old.names_hosts and not new.names_hosts:
        return False
    return catches_all(new, old)


def _sees_more(old: Grant, new: Grant, tool: str) -> bool:
    """Whether `tool` reaches more files because a Read scope that limited it is gone."""
    if not (old.holds(tool) and new.holds(tool)):
        return False
    if any(rule.tool in (READ, tool) and rule.tool != BASH for rule in _allowed(old, new)):
        return False  # That rule is reported itself.
    before, now = _limits(old, tool), _limits(new, tool)
    if before == now:
        return False
    spelled = [rule for rules in before for rule in rules]
    for rule in (rule for rules in now for rule in rules if secret_names(rule.scope)):
        if not any(grants_all(Rule(READ, wide.scope), Rule(READ, rule.scope)) for wide in spelled):
            return True
    return not all(any(_inside(narrow, wide) for narrow in now) for wide in before)


def _limits(grant: Grant, tool: str) -> list[Sequence[PathRule]]:
    """Lists of rules, of which a path must match each."""
    paths = Policy("", grant, _ANYWHERE).paths(tool)
    return [paths.allow, paths.within] if paths.within else [paths.allow]


def _inside(narrow: Sequence[PathRule], wide: Sequence[PathRule]) -> bool:
    index = Rules(Rule(READ, rule.scope) for rule in wide)
    return all(
        any(path_within(rule.scope, w.scope) for w in index.around(Rule(READ, rule.scope)))
        for rule in narrow
    )


def _declaration(old: Grant, new: Grant, tool: str) -> Iterator[str]:
    before, now = old.declaration(tool), new.declaration(tool)
    yield from (f"gained the effect {e} in {tool}" for e in sorted(now.effects - before.effects))
    yield from (f"lost the label {label} on {tool}" for label in sorted(before.labels - now.labels))
    if before.approval and not now.approval:
        yield f"no longer needs approval for {tool}" + " with trusted targets" * bool(now.targets)
    elif is_open_exit(old, tool) and not is_open_exit(new, tool) and not now.approval:
        yield f"is no longer held to the flow rule for {tool}"
    if not now.approval:
        yield from (
            f"lost the target {t} of {tool}" for t in before.targets if t not in now.targets
        )
        yield from (
            f"gained the target {t} in {tool}" for t in now.targets if t not in before.targets
        )
    if before.hosts:
        yield from (
            f"gained {host} in the hosts of {tool}"
            for host in _hosts(before.hosts, now.hosts or ["*"])
        )


def _hosts(old: Iterable[str], new: Sequence[str]) -> list[str]:
    """The hosts in `new` that count as growth.

    A named host is growth even where a wildcard matched it before, because naming it exempts it
    from the address guard and, in place of `*`, from the flow rule.
    """
    known = set(old)
    wildcards = [wide for wide in known if wide.startswith("*.")]
    return [
        host
        for host in new
        if host not in known
        and not (host.startswith("*.") and any(hosts.matches(wide, host) for wide in wildcards))
    ]


def _sandbox(old: SandboxGrant, new: SandboxGrant, *, writes: bool) -> Iterator[str]:
    if old.off:
        return
    if new.off:
        yield "gained sandbox: off"
        return
    for key in ("read", "path", "scratch", "env"):
        added = (item for item in getattr(new, key) if item not in getattr(old, key))
        yield from (f"gained {item} in sandbox.{key}" for item in added)
    for route in new.routes:
        wider = (wide.host for wide in old.routes if wide.covers(route))
        if _hosts(wider, [route.host]):
            yield f"gained {route} in sandbox.network"
    if old.copy and not new.copy:
        yield "lost workspace: copy"
    if writes:
        yield from (f"can keep what it writes in {p}" for p in old.scratch if p not in new.scratch)


def _server(old: LockedServer, new: LockedServer) -> Iterator[str]:
    for key in ("command", "url", "token_env", "headers_env", "env"):
        if getattr(old, key) != getattr(new, key):
            yield f"has another {key}"
    yield from _sandbox(old.sandbox, new.sandbox, writes=bool(new.write))
    yield from (f"gained {path} in sandbox.write" for path in new.write if path not in old.write)
    for rule in _lost(old.deny, new.deny, new.sandbox):
        if new.sandbox.network or not rule.names_hosts:
            yield f"is no longer bound by {rule}"
