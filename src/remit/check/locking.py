"""Writing remit.lock, and saying what it accepts that the last one did not."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from remit.claude_code.reading.powers import powers_gained, powers_of
from remit.core.errors import RemitError
from remit.core.settings import Settings
from remit.core.text import counted
from remit.fleet.findings import Invalid, position
from remit.fleet.layout import LOCK
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.lock.growth import growth
from remit.fleet.lock.locked import Lock, LockedServer
from remit.fleet.lock.text import LARGEST_LOCK, lock_text, read_lock
from remit.fleet.places import places_of, workspace_of
from remit.fleet.values import FleetError, McpServer
from remit.policy.paths import Places


def lockable(path: Path) -> ParsedFleet:
    """The whole fleet at `path`, free of its own lock. Raises if it does not load."""
    parsed = read_fleet(path, locked=False)
    if parsed.errors or not parsed.layout:
        raise FleetError(parsed.errors)
    folder = parsed.layout.folder
    if parsed.layout.partial and len(read_fleet(folder, locked=False).files) > len(parsed.files):
        raise RemitError(
            f"{path} is only part of a fleet; run 'remit lock {position(folder).file}'"
        )
    return parsed


def servers_of(parsed: ParsedFleet, settings: Settings) -> dict[str, tuple[McpServer, Places]]:
    """The MCP servers that some agent uses, by their names in the lock."""
    fleet, origins = parsed.fleet, parsed.origins()
    workspace = workspace_of(fleet)
    return {
        origins[name].prefix + server.name: (server, places_of(fleet, agent, workspace, settings))
        for name, agent in fleet.agents.items()
        for server in agent.mcp_servers.values()
    }


def write_lock(parsed: ParsedFleet, digests: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Returns what to tell the person who asked."""
    assert parsed.layout
    path, lock = parsed.layout.folder / LOCK, parsed.snapshot()
    servers = {name: replace(s, digests=digests[name]) for name, s in lock.servers.items()}
    lock = replace(lock, servers=servers, claude_code=powers_of(parsed))
    text, shown = lock_text(lock), position(path).file
    if len(text) > LARGEST_LOCK:
        raise RemitError(f"{shown} would be larger than {LARGEST_LOCK:,} bytes; split the fleet")
    try:
        old = read_lock(path)
    except Invalid:
        old = None
    if old and lock_text(old) == text:
        return [f"{shown} is up to date."]
    _replace(path, text)
    accepted = [f"  {line}" for line in _accepted(old, lock)] if old else []
    said = f"Wrote {shown}, for {counted(len(lock.agents), 'agent')}."
    return [f"{said} It now accepts that:", *accepted] if accepted else [said]


def _accepted(old: Lock, new: Lock) -> Iterator[str]:
    yield from (grown.what for grown in growth(old, new))
    yield from powers_gained(old.claude_code, new.claude_code).values()
    for name, server in new.servers.items():
        before = old.servers.get(name, LockedServer()).digests
        for tool, digest in server.digests.items():
            if before.get(tool) != digest:
                yield f"the MCP server {name} {'changed' if tool in before else 'added'} {tool}"


def _replace(path: Path, text: str) -> None:
    """In one step, so that an interruption leaves the old lock in force."""
    draft = path.with_name(f".{LOCK}.{os.getpid()}")
    try:
        with open(draft, "x", encoding="ascii", newline="\n") as file:
            file.write(text)
        os.replace(draft, path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise RemitError(f"cannot write {position(path).file}: {error.strerror}") from None
