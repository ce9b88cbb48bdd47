"""remit.lock as text: TOML in a fixed order, with one rule on each line."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.values import Json
from remit.fleet.findings import Findings, Invalid
from remit.fleet.keys.approvers import people_in
from remit.fleet.keys.declaration import DECLARATION_KEYS, declare
from remit.fleet.keys.sandbox import located, route_text, stored_sandbox
from remit.fleet.lock.locked import VERSION, Lock, LockedAgent, LockedServer, LockedTrigger
from remit.fleet.syntax.documents import read_toml
from remit.fleet.syntax.table import Table, Value, require
from remit.policy.approvers import Approvers
from remit.policy.builtins import AGENT
from remit.policy.git import changes_repository
from remit.policy.grant import Declaration, Grant, SandboxGrant
from remit.policy.rules import Rule, parse_rules, split_rule

LARGEST_LOCK = 20_000_000
_HEADER = "# Written by `remit lock`. While this file exists, nothing wider than it can run."
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def lock_text(lock: Lock) -> str:
    document = {
        "version": lock.version,
        "workspace": lock.workspace,
        "calls": dict(sorted(lock.calls.items())),
        "triggers": {name: _trigger_table(lock.triggers[name]) for name in sorted(lock.triggers)},
        "agents": {name: _agent_table(lock.agents[name]) for name in sorted(lock.agents)},
        "mcp": {name: _server_table(lock.servers[name]) for name in sorted(lock.servers)},
        "claude-code": {name: list(powers) for name, powers in sorted(lock.claude_code.items())},
    }
    return "\n".join([_HEADER, *_lines((), document), ""])


def _agent_table(agent: LockedAgent) -> Json:
    grant = agent.grant
    return {
        # Written even when it is empty, so that an agent that holds nothing has a table too.
        "allow": _sorted(rule for rule in grant.allow if rule.tool != AGENT),
        "ask": _sorted(grant.ask) or None,
        "deny": _sorted(grant.deny) or None,
        "delegates": _sorted(grant.delegates) or None,
        "grader": agent.grader,
        "workspace": agent.workspace,
        "memory": agent.memory,
        "instructions": agent.instructions or None,
        # This is for the reader. It follows from the rules, which are what binds.
        "changes-git": changes_repository(grant),
        "sandbox": _sandbox_table(grant.sandbox),
        # A fleet and one that nests it may each have a list for the same tool.
        "approvers": {
            tool: sorted({", ".join(each.people) for each in grant.approvers if each.tool == tool})
            for tool in _sorted(each.tool for each in grant.approvers)
        },
        "tools": {
            name: {
                "effects": _sorted(declared.effects),
                "approval": _approval(declared),
                "labels": _sorted(declared.labels),
                "hosts": _sorted(declared.hosts) or None,
                "targets": list(declared.targets) or None,
                "sandboxed": name in agent.sandboxed or None,
            }
            for name, declared in sorted(grant.declared.items())
        },
    }


def _approval(declared: Declaration) -> str | None:
    return "always" if declared.approval else None if declared.targets else "never"


def _server_table(server: LockedServer) -> Json:
    return {
        "command": list(server.command) or None,
        "url": server.url,
        "token_env": server.token_env,
        "headers_env": dict(sorted(server.headers_env.items())),
        "env": server.env,
        "write": _sorted(server.write) or None,
        "deny": _sorted(server.deny) or None,
        "sandbox": _sandbox_table(server.sandbox),
        "digests": dict(sorted(server.digests.items())),
    }


def _trigger_table(trigger: LockedTrigger) -> Json:
    return asdict(trigger) | {
        "reaches": list(trigger.reaches),
        "events": list(trigger.events) or None,
    }


def _sandbox_table(sandbox: SandboxGrant) -> Json:
    return {key: v is True or _sorted(v) for key, v in stored_sandbox(sandbox).items()}


def _sorted(items: Iterable[object]) -> list[str]:
    return sorted(set(map(str, items)))


def _lines(path: tuple[str, ...], table: Mapping[str, Json]) -> Iterator[str]:
    plain = {key: v for key, v in table.items() if v is not None and not isinstance(v, dict)}
    if path and plain:
        yield f"\n[{'.'.join(map(toml_key, path))}]"
    for key, value in plain.items():
        if value and isinstance(value, list):
            yield from (
                f"{toml_key(key)} = [",
                *(f"    {toml_literal(item)}," for item in value),
                "]",
            )
        else:
            yield f"{toml_key(key)} = {toml_literal(value)}"
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _lines((*path, key), value)


def toml_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else toml_literal(key)


def toml_literal(value: Json) -> str:
    """All that is not ASCII is escaped, so that nothing can hide from the reader of a diff."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08x}", text)


def read_lock(path: Path) -> Lock:
    """Raises Invalid for any flaw: a lock that is half read would bind only half."""
    findings = Findings()
    with findings.guard():
        lock = _lock(read_toml(path, LARGEST_LOCK), findings)
        if not findings.all:
            return lock
    flaw = findings.all[0]
    fix = flaw.fix if flaw.code == "bad-lock" else "restore it, or run 'remit lock' again"
    raise Invalid("bad-lock", flaw.at, f"the lock cannot be read: {flaw.message}", fix)


def _lock(value: Value, findings: Findings) -> Lock:
    require(value, "version")
    if (version := value.child("version").positive()) > VERSION:
        message = f"its format is version {version}, and this Remit knows {VERSION}"
        raise Invalid("bad-lock", value.child("version").at, message, "upgrade Remit")
    keys = ("version", "workspace", "calls", "agents", "mcp", "claude-code", "triggers")
    table = Table.of(value, keys, findings)
    require(value, "agents")
    return Lock(
        agents=table.each("agents", lambda v: _agent(v, findings)),
        servers=table.each("mcp", lambda v: _server(v, findings)),
        calls=table.each("calls", Value.count),
        workspace=table.get("workspace", Value.text, None),
        claude_code=table.each("claude-code", _strings),
        version=version,
        triggers=table.each("triggers", lambda v: _trigger(v, findings)),
    )


def _agent(value: Value, findings: Findings) -> LockedAgent:
    keys = ("allow", "ask", "deny", "delegates", "grader", "workspace", "sandbox", "tools")
    table = Table.of(value, (*keys, "memory", "instructions", "approvers", "changes-git"), findings)
    delegates = (Rule(AGENT, name) for name in table.get("delegates", _strings, ()))
    tools = table.each("tools", lambda v: _tool(v, findings))
    return LockedAgent(
        grant=Grant(
            allow=(*table.get("allow", _rules, ()), *delegates),
            ask=table.get("ask", _bans, ()),
            deny=table.get("deny", _bans, ()),
            declared={name: declaration for name, (declaration, _) in tools.items()},
            sandbox=table.get("sandbox", lambda v: _sandbox(v, findings), SandboxGrant()),
            approvers=tuple(
                Approvers(tool, people)
                for tool, lists in table.each("approvers", _lists_of_people).items()
                for people in lists
            ),
        ),
        grader=table.get("grader", Value.text, None),
        sandboxed=frozenset(name for name, (_, sandboxed) in tools.items() if sandboxed),
        workspace=table.get("workspace", Value.text, None),
        memory=table.get("memory", Value.text, None),
        instructions=table.get("instructions", Value.flag, False),
    )


def _lists_of_people(value: Value) -> list[tuple[str, ...]]:
    return [people_in(item) for item in value.items()]


def _tool(value: Value, findings: Findings) -> tuple[Declaration, bool]:
    table = Table.of(value, (*DECLARATION_KEYS, "sandboxed"), findings)
    require(value, "effects", "labels", "targets" if "targets" in value.json else "approval")
    given = {key: value.json[key] for key in DECLARATION_KEYS if key in value.json}
    return located(value, lambda: declare(**given)), table.get("sandboxed", Value.flag, False)


def _server(value: Value, findings: Findings) -> LockedServer:
    keys = ("command", "url", "token_env", "env", "write", "deny", "sandbox", "digests")
    table = Table.of(value, (*keys, "headers_env"), findings)
    return LockedServer(
        command=table.get("command", _strings, ()),
        url=table.get("url", Value.text, None),
        token_env=table.get("token_env", Value.text, None),
        sandbox=table.get("sandbox", lambda v: _sandbox(v, findings), SandboxGrant()),
        write=table.get("write", _strings, ()),
        deny=table.get("deny", _bans, ()),
        env=table.get("env", Value.text, None),
        digests=table.each("digests", Value.text),
        headers_env=table.each("headers_env", Value.text),
    )


def _trigger(value: Value, findings: Findings) -> LockedTrigger:
    texts = ("webhook", "secret_env", "cron", "timezone")
    get = Table.of(value, (*texts, "agent", "reaches", "events", "runs_per_hour"), findings).get
    require(value, "agent")
    return LockedTrigger(
        agent=value.child("agent").text(),
        reaches=get("reaches", _strings, ()),
        events=get("events", _strings, ()),
        runs_per_hour=get("runs_per_hour", Value.positive, None),
        **{key: get(key, Value.text, None) for key in texts},
    )


def _sandbox(value: Value, findings: Findings) -> SandboxGrant:
    keys = ("off", "read", "path", "scratch", "network", "env", "copy")
    get = Table.of(value, keys, findings).get
    return SandboxGrant(
        off=get("off", Value.flag, False),
        read=get("read", _strings, ()),
        path=get("path", _strings, ()),
        scratch=get("scratch", _strings, ()),
        network=get("network", lambda v: tuple(route_text(v, text) for text in _strings(v)), ()),
        env=get("env", _strings, ()),
        copy=get("copy", Value.flag, False),
    )


def _strings(value: Value) -> tuple[str, ...]:
    if not isinstance(value.json, list) or not all(isinstance(v, str) for v in value.json):
        raise value.wrong("a list of strings")
    return tuple(value.json)


def _rules(value: Value) -> tuple[Rule, ...]:
    try:
        return tuple(rule for text in _strings(value) for rule in parse_rules(text))
    except RemitError as error:
        raise Invalid("bad-rule", value.at, str(error)) from None


def _bans(value: Value) -> tuple[Rule, ...]:
    """A ban's scope only has to be compared, so one that a fleet may no longer write is read."""
    return located(value, lambda: tuple(Rule(*split_rule(text)) for text in _strings(value)))
