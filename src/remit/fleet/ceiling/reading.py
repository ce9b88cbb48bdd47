"""Finding and reading the files that hold a ceiling."""

import os
from collections.abc import Sequence
from pathlib import Path

from remit.fleet.findings import Findings, Invalid
from remit.fleet.keys.config import is_spec
from remit.fleet.keys.declaration import host_names
from remit.fleet.keys.sandbox import located
from remit.fleet.resolving.resolver import Resolver
from remit.fleet.sources import note_source
from remit.fleet.syntax.documents import read_toml
from remit.fleet.syntax.entries import entries_of
from remit.fleet.syntax.table import Table, Value
from remit.fleet.values import OrganisationCeiling

SYSTEM_FILE = Path("/etc/remit/policy.toml")
# The name in `models` for whatever model Claude Code uses under `remit launch`.
LAUNCHED_MODEL = "claude-code"

_KEYS = ("deny", "ask", "models", "hosts", "dollars_per_day", "unsandboxed")


def ceiling_files() -> list[Path]:
    """They are looked up here rather than passed in, so that no face can leave them out."""
    named = os.environ.get("REMIT_POLICY", "").strip()
    return [SYSTEM_FILE, *([Path(named).expanduser().absolute()] if named else [])]


def read_ceilings(findings: Findings, tried: Sequence[Path] = ()) -> list[OrganisationCeiling]:
    """Those in force, and those to be `tried`. Only the system's file may be absent."""
    ceilings = []
    for path in (*ceiling_files(), *tried):
        note_source(path)
        if path == SYSTEM_FILE and _is_absent(path):
            continue
        flaws = Findings()
        with flaws.guard():
            ceilings.append(_ceiling(read_toml(path), flaws))
        # A rule that names a tool of some other fleet only warns, which is no flaw here.
        for flaw in (flaw for flaw in flaws.all if flaw.severity == "error"):
            message = f"the organisation's ceiling cannot be read, so nothing runs: {flaw.message}"
            findings.error("bad-ceiling", flaw.at, message, flaw.fix)
    return ceilings


def _is_absent(path: Path) -> bool:
    """A file behind a folder that cannot be opened, or behind a dead link, may well exist."""
    try:
        path.lstat()
    except OSError as error:
        leads_nowhere = path.parent.is_symlink() and not path.parent.exists()
        return isinstance(error, FileNotFoundError) and not leads_nowhere
    return False


def _ceiling(value: Value, findings: Findings) -> OrganisationCeiling:
    table = Table.of(value, _KEYS, findings)
    deny, ask = (table.get(key, entries_of, ()) for key in ("deny", "ask"))
    rules = Resolver((), {}, (), (), findings).narrowing([*deny, *ask])
    hosts = table.get("hosts", _hosts, None)
    # Code outside the sandbox would get round any limit on paths, commands or hosts.
    needs_sandbox = hosts is not None or any(rule.scope for rule in rules)
    return OrganisationCeiling(
        at=value.at,
        keys={key: entry.at for key, entry in table.entries.items()},
        deny=deny,
        ask=ask,
        models=table.get("models", _models, None),
        hosts=hosts,
        dollars_per_day=table.get("dollars_per_day", Value.amount, None),
        unsandboxed=table.get("unsandboxed", Value.flag, not needs_sandbox),
    )


def _hosts(value: Value) -> tuple[str, ...]:
    return located(value, lambda: host_names(value.texts(), value.name))


def _models(value: Value) -> tuple[str, ...]:
    for name in (names := tuple(map(str.lower, value.texts()))):
        if "," in name or not (is_spec(name) or name in ("*", LAUNCHED_MODEL)):
            fix = f"write local, {LAUNCHED_MODEL} or PROVIDER:NAME, where * stands for any text"
            raise Invalid("bad-value", value.at, f"'{name}' does not name models", fix)
    return names
