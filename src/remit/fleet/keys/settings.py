"""What binds a fleet in .claude/settings.json. Most of that file is Claude Code's own business."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from remit.fleet.findings import Findings, guess, quoted
from remit.fleet.syntax.documents import read_json
from remit.fleet.syntax.entries import WrittenRule, entries_of
from remit.fleet.syntax.table import Table, Value
from remit.policy.builtins import EDIT, READ, WEB_FETCH

_DENY = re.compile(r"(deny|denied|disallow(ed)?|block(ed)?|forbid(den)?)(list|tools|rules)?")
# Claude Code's other ways to shut a path or a host, with the rule that does it here.
_SCOPES = {
    ("ignorePatterns",): f"{READ}({{}})",
    ("sandbox", "filesystem", "denyRead"): f"{READ}({{}})",
    ("sandbox", "filesystem", "denyWrite"): f"{EDIT}({{}})",
    ("sandbox", "network", "deniedDomains"): f"{WEB_FETCH}(domain:{{}})",
}


class SettingsFile(NamedTuple):
    deny: tuple[WrittenRule, ...]
    ask: tuple[WrittenRule, ...]
    hooks: Value | None


def read_settings_file(path: Path, findings: Findings) -> SettingsFile:
    top, permissions = _tables(path, findings)
    rules = {key: list(permissions.get(key, entries_of, ())) for key in ("deny", "ask")}
    for table in (top, permissions):
        for key, value in table.entries.items():
            letters = re.sub(r"[\W_]", "", key.lower())
            meant = "deny" if _DENY.fullmatch(letters) else letters
            if meant in rules and not (table is permissions and key == meant) and value.json:
                message = f"{quoted(value.name)} is read as permissions.{meant}"
                fix = "move it there, since Claude Code ignores it"
                findings.warn("unknown-key", value.at, message, fix)
                rules[meant] += (r._replace(implied=True) for r in table.get(key, entries_of, ()))
    with findings.guard():
        rules["deny"] += _other_denials(top)
    return SettingsFile(tuple(rules["deny"]), tuple(rules["ask"]), top.entries.get("hooks"))


def read_permissions(path: Path, findings: Findings) -> Table:
    return _tables(path, findings)[1]


def _tables(path: Path, findings: Findings) -> tuple[Table, Table]:
    """The whole file, and its `permissions`."""
    top: dict[str, Value] = {}
    permissions: dict[str, Value] = {}
    if os.path.lexists(path):
        with findings.guard():
            top = read_json(path).entries()
            _refuse_misspelt(top, ("permissions",), findings)
            if "permissions" in top and top["permissions"].json is not None:
                permissions = top["permissions"].entries()
                _refuse_misspelt(permissions, ("deny", "ask"), findings)
    return Table(top, findings), Table(permissions, findings)


def _refuse_misspelt(entries: dict[str, Value], known: tuple[str, ...], findings: Findings) -> None:
    for key, value in entries.items():
        meant = guess(key, known)
        if meant and key not in known and abs(len(key) - len(meant)) <= 1:
            fix = f"did you mean '{meant}'?"
            findings.error("unknown-key", value.at, f"unknown key {quoted(value.name)}", fix)


def _other_denials(top: Table) -> Iterator[WrittenRule]:
    for (first, *rest), rule in _SCOPES.items():
        value = top.entries.get(first)
        for key in rest:
            value = value.entries().get(key) if value and isinstance(value.json, dict) else None
        for item in value.items() if value and value.json else ():
            # Under `sandbox`, one slash starts an absolute path.
            scope = re.sub(r"^/(?!/)", "//", item.text()) if rest else item.text()
            yield WrittenRule(rule.format(scope), item.at, implied=True)
