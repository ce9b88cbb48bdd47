"""The `permissions` of a project's settings files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from remit.analysis.claims import listed
from remit.analysis.programs import hazard
from remit.analysis.rules import report_hazard
from remit.claude_code.reading import tools
from remit.claude_code.reading.validity import is_surely_used
from remit.fleet.findings import Findings, Invalid, did_you_mean, quoted
from remit.fleet.keys.config import read_permissions
from remit.fleet.layout import SETTINGS
from remit.fleet.lock.covering import Rules, catches_all
from remit.fleet.resolving.resolver import is_dead
from remit.fleet.syntax.documents import read_json
from remit.fleet.syntax.entries import MOST_RULES, WrittenRule
from remit.fleet.syntax.files import read_bytes
from remit.fleet.syntax.table import Table, Value
from remit.policy.builtins import AGENT, BASH, FILE_TOOLS
from remit.policy.rules import Rule

LAUNCH = "start Claude Code with 'remit launch claude-code'"
_UNCONSULTED = {"Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit", "Glob": "Read"}


@dataclass(frozen=True)
class PermissionRules:
    """`allow` is not kept: it skips prompts, and grants nothing."""

    deny: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()

    def removes(self, tool: str) -> bool:
        return any(rule.scope is None and tools.takes_in(rule.tool, tool) for rule in self.deny)

    def gates(self, tool: str) -> bool:
        return any(rule.scope is None and tools.takes_in(rule.tool, tool) for rule in self.ask)

    def bars(self, agent: str) -> bool:
        return Rule(AGENT, agent) in self.deny


def read_project_settings(
    project: Path, findings: Findings, names: Sequence[str] = SETTINGS
) -> PermissionRules:
    tables = [read_permissions(project / name, findings) for name in names]
    used = [
        t for name, t in zip(names, tables, strict=True) if _narrows(project / name, t, findings)
    ]
    deny, ask = (_rules(used, key, project, findings) for key in ("deny", "ask"))
    allow = _rules(tables, "allow", project, findings)
    narrowing = Rules((*deny, *ask))
    for rule in allow:
        _check_allowed(rule, narrowing, findings)
    for table in tables:
        if (mode := table.entries.get("defaultMode")) and mode.json == "bypassPermissions":
            findings.warn(
                "no-prompts", mode.at, "sessions start with no prompts", "remove defaultMode"
            )
    return PermissionRules(deny, ask)


def has_settings(project: Path) -> bool:
    return any(os.path.lexists(project / name) for name in SETTINGS)


def check_courtesies(
    settings: PermissionRules, terminal: tuple[str, ...], findings: Findings
) -> None:
    """`terminal` is the path by which some agent can run any command."""
    rules = (*settings.deny, *settings.ask)
    porous = [
        r for r in rules if r.tool == "WebFetch" or (r.scope and r.tool in (BASH, "Read", "Edit"))
    ]
    if porous and (at := porous[0].at):
        message = f"a terminal can get around {listed(list(map(str, porous)), 3)}"
        findings.add(
            "note",
            "courtesy-rule",
            at,
            message,
            f"take the terminal from agents that need none, or {LAUNCH}",
            terminal,
        )


def _narrows(path: Path, permissions: Table, findings: Findings) -> bool:
    """Whether the file has deny or ask rules that Claude Code is sure to use."""
    if any(value.json for key, value in permissions.entries.items() if key in ("deny", "ask")):
        with findings.guard():
            settings = read_json(path)
            if b"\0" not in read_bytes(path):
                return is_surely_used(settings, findings)
            message = "Claude Code may ignore a file that isn't UTF-8, so its rules are not counted"
            findings.warn("settings-dropped", settings.at, message, "save it as UTF-8")
    return False


def _rules(tables: list[Table], key: str, project: Path, findings: Findings) -> tuple[Rule, ...]:
    """The rules under `key` that can match something."""
    rules = []
    for entry in (entry for table in tables for entry in table.get(key, _entries, ())):
        name, scope = tools.parts_of(entry)
        tool = tools.named(name)
        if tool is None and scope is None and (matched := tools.matching(name)):
            rules += [Rule(each, None, entry.at) for each in matched]
        elif name in tools.RETIRED and not (scope and name in _UNCONSULTED):
            continue
        elif tool is None and name not in _UNCONSULTED:
            fix = did_you_mean(name, tools.EFFECTS)
            findings.warn("unknown-tool", entry.at, f"{quoted(entry.text)} names no tool", fix)
        elif dead := _why_dead(tool or name, scope, project):
            findings.warn("dead-rule", entry.at, f"{entry.text} {dead[0]}", dead[1])
        else:
            # Bash(:*) and Agent(*) take no tool away, but as permissions they cover every call.
            whole = (scope == "*" and tool != AGENT) or (key == "allow" and scope in ("*", ":*"))
            rules.append(Rule(tool or name, None if whole else scope, entry.at))
    return tuple(rules)


def _entries(value: Value) -> list[WrittenRule]:
    """Each item is one rule, whatever it holds: Claude Code saves whole commands here."""
    items = value.items() if isinstance(value.json, list) else []
    if len(items) > MOST_RULES:
        raise Invalid("too-large", value.at, f"{value.name} has more than {MOST_RULES:,} rules")
    return [
        WrittenRule(item.json, item.at)
        for item in items
        if item.json and isinstance(item.json, str)
    ]


def _why_dead(tool: str, scope: str | None, project: Path) -> tuple[str, str] | None:
    if scope is None or scope == "*":
        return None
    if not scope.strip():
        return "matches nothing", f"write {tool}"
    if tool in _UNCONSULTED:
        return "is never consulted", f"write {_UNCONSULTED[tool]}({scope})"
    if tool in FILE_TOOLS and is_dead(scope, (project,)):
        fix = f"for an absolute path, write {tool}(/{scope})"
        return "matches nothing: one slash stands for the project", fix
    if tool == BASH and ":* " in scope:
        return (
            "needs a real colon in the command, since ':*' is special only at the end",
            "write ' * '",
        )
    return None


def _check_allowed(rule: Rule, narrowing: Rules, findings: Findings) -> None:
    assert rule.at
    same = (other for other in narrowing.around(rule) if other.tool == rule.tool)
    if other := next((other for other in same if catches_all(other, rule)), None):
        message = f"allowing {rule} does nothing, since {other} at {other.at} comes first"
        findings.warn("shadowed-rule", rule.at, message, "remove one of the two")
    elif rule == Rule(BASH):
        findings.warn(
            "no-prompts",
            rule.at,
            "allowing Bash lets any command run unasked",
            "allow only the commands that are safe",
        )
    elif rule.tool == BASH and (found := hazard(rule.scope or "")) and found.severity != "note":
        report_hazard(rule, found, rule.at, (), findings)
