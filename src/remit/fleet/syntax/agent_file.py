"""An agent file as it is written, before any meaning is given to its keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from remit.core.errors import Position
from remit.fleet.findings import Findings, Invalid, position
from remit.fleet.syntax.entries import entries_of
from remit.fleet.syntax.files import read_text
from remit.fleet.syntax.frontmatter import find_frontmatter, read_keys
from remit.fleet.syntax.table import Table, Value


@dataclass(frozen=True)
class AgentFile:
    """`declared` are the entries of `tools` as written, or None if that key is absent.

    `keys` holds every key, each with its `.json` and `.at`. `at` is the line of `name`, or else
    the first.
    """

    path: Path
    name: str
    at: Position
    declared: tuple[str, ...] | None
    keys: Mapping[str, Value]
    body: str
    body_line: int


def read_agent_file(path: Path, findings: Findings) -> AgentFile | None:
    """None if `path` is not an agent. Raises Invalid if it cannot be read at all."""
    at = position(path)
    front = find_frontmatter(read_text(path), at)
    if front is None:
        return None
    keys = read_keys(front, findings)
    default = path.parent.name if path.name.lower() == "agent.md" else path.stem
    return AgentFile(
        path=path,
        name=Table(keys, findings).get("name", _name, default),
        at=keys["name"].at if "name" in keys else at,
        declared=_as_written(keys.get("tools")),
        keys=keys,
        body=front.body,
        body_line=front.body_line,
    )


def _name(value: Value) -> str:
    name = str(value.json) if type(value.json) is int else value.text()
    if not name.isprintable() or len(name) > 200:
        raise value.wrong("one short line of text")
    return name


def _as_written(value: Value | None) -> tuple[str, ...] | None:
    try:
        return None if value is None else tuple(entry.text for entry in entries_of(value))
    except Invalid:
        # Reported when the grant is built, unless remit.toml replaces the key.
        return ()
