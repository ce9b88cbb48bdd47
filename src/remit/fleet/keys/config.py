"""remit.toml."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from remit.fleet.findings import Findings, Invalid, position, quoted
from remit.fleet.keys.sandbox import paths as paths_in
from remit.fleet.keys.servers import read_server
from remit.fleet.keys.settings import read_permissions as read_permissions
from remit.fleet.keys.settings import read_settings_file
from remit.fleet.layout import CONFIG, LOCK, SETTINGS, folders_between, stands_alone
from remit.fleet.syntax.documents import read_toml
from remit.fleet.syntax.entries import WrittenRule, entries_of
from remit.fleet.syntax.files import named_path
from remit.fleet.syntax.known_keys import AGENT_KEYS, GRANT_KEYS
from remit.fleet.syntax.table import Table, Value
from remit.fleet.values import Limits, McpServer

INHERIT = "inherit"
_KEYS = (
    *("root", "model", "workspace", "search", "default_tools", "deny", "ask"),
    *("models", "limits", "agents", "fleets", "mcp", "waive", "skip", "approvers"),
    *("triggers", "id"),
)
_LIMIT_KEYS = (
    *("depth", "delegations", "parallel", "calls"),
    *("tokens", "dollars", "dollars_per_day", "seconds"),
)
_OVERRIDE_KEYS = (*(key for key in AGENT_KEYS if key != "name"), "prompt")
_STRAYS = (
    *("Remit.toml", "REMIT.toml", "REMIT.TOML", "remit.TOML", ".remit.toml", "remit.toml.txt"),
    *(f"{place}/{CONFIG}" for place in ("agents", ".claude", ".claude/agents")),
)
_ID = re.compile(r"[\w .-]{1,100}")
_SPEC = re.compile(r"local|[\w.-]+:.+")
_SEARCH = re.compile(r"brave|searxng:https?://\S+")


@dataclass(frozen=True)
class Config:
    """`deny` and `ask` include those of the settings files. `table` has every key as written."""

    table: Table
    id: str | None
    root: str | None
    model: str | None
    workspace: Path | None
    search: str | None
    default_tools: tuple[WrittenRule, ...]
    deny: tuple[WrittenRule, ...]
    ask: tuple[WrittenRule, ...]
    models: Mapping[str, str]
    limits: Limits
    calls: Mapping[str, Value]
    overrides: Mapping[str, Value]
    fleets: Mapping[str, Value]
    servers: Mapping[str, McpServer]
    hooks: tuple[Value, ...]
    skip: tuple[Path, ...]
    approvers: Mapping[str, Value]
    triggers: Mapping[str, Value]


def is_spec(model: str) -> bool:
    return _SPEC.fullmatch(model) is not None


def read_config(folder: Path, findings: Findings) -> Config:
    table = Table({}, findings)
    if os.path.lexists(folder / CONFIG):
        with findings.guard():
            table = Table.of(read_toml(folder / CONFIG), _KEYS, findings)
    else:
        _refuse_strays(folder, findings)
    settings = [read_settings_file(folder / name, findings) for name in SETTINGS]
    refuse_waived_rules(table.entries.get("waive"), findings)
    models = {alias.lower(): spec for alias, spec in table.each("models", _spec).items()}
    model = table.get("model", lambda v: models.get(v.text().lower()) or _spec(v), INHERIT)
    limits = table.get("limits", lambda v: Table.of(v, _LIMIT_KEYS, findings), Table({}, findings))
    return Config(
        table=table,
        id=table.get("id", _id, None),
        root=table.get("root", Value.text, None),
        model=None if model == INHERIT else model,
        workspace=table.get("workspace", lambda v: _workspace(v, folder), None),
        search=table.get("search", _search, None),
        default_tools=table.get("default_tools", entries_of, ()),
        deny=(*table.get("deny", entries_of, ()), *(rule for s in settings for rule in s.deny)),
        ask=(*table.get("ask", entries_of, ()), *(rule for s in settings for rule in s.ask)),
        models=models,
        limits=_limits(limits),
        calls=limits.each("calls", lambda v: v),
        overrides=table.each("agents", lambda v: _override(v, findings)),
        fleets=table.each("fleets", lambda v: v),
        servers=table.each("mcp", lambda v: read_server(v, folder, findings)),
        hooks=tuple(s.hooks for s in settings if s.hooks),
        skip=table.get("skip", lambda v: _skipped(v, folder, findings), ()),
        triggers=table.each("triggers", lambda v: v),
        approvers=table.each("approvers", lambda v: v),
    )


def _id(value: Value) -> str:
    if not _ID.fullmatch(text := value.text()):
        fix = "use up to 100 letters, digits, spaces, dots, hyphens or underscores"
        raise Invalid("bad-value", value.at, f"{quoted(text)} cannot be a fleet's id", fix)
    return text


def _refuse_strays(folder: Path, findings: Findings) -> None:
    """Refuse a remit.toml in the wrong place, since its deny rules would not be applied."""
    for stray in (folder / name for name in _STRAYS):
        if os.path.lexists(stray):
            fix = f"move it to {position(folder / CONFIG).file}"
            findings.error("misplaced-config", position(stray), "this file is not read", fix)


def refuse_shed_rules(files: Iterable[Path], folder: Path, findings: Findings) -> None:
    """Refuse agent files that belong to a fleet further down, whose rules would not be read."""
    for place in folders_between(folder, files):
        own = (place / name for name in (CONFIG, LOCK, *SETTINGS))
        shed = next(filter(_holds_rules, own), None)
        if shed is None:
            continue
        if shed.relative_to(folder).as_posix() in _STRAYS and not os.path.lexists(folder / CONFIG):
            continue  # It has been refused as a stray.
        message = "this file is not read when its agents are loaded from a folder above it"
        if stands_alone(place):
            fix = f"name {position(place).file} instead, or nest it under [fleets]"
        else:
            fix = f"move its rules to {position(folder / CONFIG).file}, and remove it"
        findings.error("misplaced-config", position(shed), message, fix)


def _holds_rules(path: Path) -> bool:
    """Whether the file exists and could restrict an agent.

    Claude Code leaves a settings file in any folder where it was started. One that holds no deny or
    ask rule does not count.
    """
    if not os.path.lexists(path):
        return False
    if path.suffix != ".json":
        return True
    unreadable = Findings()
    settings = read_settings_file(path, unreadable)
    return bool(settings.deny or settings.ask or unreadable.all)


def refuse_waived_rules(waivers: Value | None, findings: Findings) -> None:
    """Refuse rules that ended up under `waive`, as a line added at the end of remit.toml can."""
    for key in waivers.json if waivers and isinstance(waivers.json, dict) else ():
        if waivers and key in ("deny", *GRANT_KEYS):
            message = f"{quoted(key)} stands under 'waive', where it does nothing"
            findings.error("bad-waiver", waivers.child(key).at, message, "move it above 'waive'")


def _spec(value: Value) -> str:
    if value.text() != INHERIT and not is_spec(value.text()):
        raise value.wrong("local or PROVIDER:NAME")
    return value.text()


def _search(value: Value) -> str:
    if not _SEARCH.fullmatch(value.text()):
        raise value.wrong("brave or searxng:URL")
    return value.text()


def _workspace(value: Value, folder: Path) -> Path:
    path = named_path(folder, value.text())
    if not os.path.isdir(path):
        message = f"the workspace {quoted(value.text())} is not a folder"
        raise Invalid("no-workspace", value.at, message, f"create it; it is relative to {CONFIG}")
    return path


def _skipped(value: Value, folder: Path, findings: Findings) -> tuple[Path, ...]:
    paths = {name: Path(os.path.normpath(folder / name)) for name in paths_in(value)}
    for name, path in paths.items():
        if os.path.isdir(path) or not os.path.lexists(path):
            message = f"{quoted(name)} is not a file, so nothing is skipped"
            findings.warn("dead-rule", value.at, message, f"name each file, relative to {CONFIG}")
    return tuple(paths.values())


def _limits(table: Table) -> Limits:
    default = Limits()
    return Limits(
        depth=table.get("depth", Value.count, default.depth),
        delegations=table.get("delegations", Value.count, default.delegations),
        parallel=table.get("parallel", Value.positive, default.parallel),
        tokens=table.get("tokens", Value.positive, None),
        dollars=table.get("dollars", Value.amount, None),
        dollars_per_day=table.get("dollars_per_day", Value.amount, None),
        seconds=table.get("seconds", Value.amount, None),
    )


def _override(value: Value, findings: Findings) -> Value:
    Table.of(value, _OVERRIDE_KEYS, findings)
    return value
