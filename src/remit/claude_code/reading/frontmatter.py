"""An agent file's keys as Claude Code parses them, which is not as Remit does."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from remit.core.errors import Position
from remit.core.values import Json
from remit.fleet.findings import Findings, Invalid, position
from remit.fleet.syntax.agent_file import AgentFile, read_agent_file
from remit.fleet.syntax.entries import MOST_RULES, WrittenRule
from remit.fleet.syntax.files import read_bytes
from remit.fleet.syntax.table import Value
from remit.fleet.syntax.yaml_text import Dialect, NotYaml, parse_yaml

_OPENING = re.compile(r"---\s*\n")
_ONE_LINE = re.compile(r"([a-zA-Z_-]+):[ \t]+(\S.*)")
_NEEDS_QUOTES = re.compile(r"[{}\[\]*&#!|>%@`]|: ")
_NOT_TEXT = re.compile(r"true|false|[-+]?(\.?\d[\d.]*(e[-+]?\d+)?|0x[\da-f]+|0o\d+|\.inf|\.nan)")
# YAML parsers disagree about these: odd line ends, controls, merges, and marks that start a line.
_DISPUTED = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]|<<\s*:|^(\.\.\.|[%?:|>])", re.MULTILINE
)
# No parser accepts text that PyYAML refuses for one of these reasons.
_SURELY_BROKEN = re.compile(r"mapping values are not allowed|find expected (':'|key)")
_PUNCTUATION = re.compile(r"[(), ]")


@dataclass(frozen=True)
class Definition:
    """`keys` are those that Claude Code gets. `file` has what the author meant, to name it by.

    `state` is "plain" for Markdown that was not meant as an agent, and "unsure" if Claude Code's
    parser may get other keys. `cut` is a `---` within a line, at which it stops reading keys.
    """

    file: AgentFile
    keys: dict[str, Value]
    state: Literal["parsed", "broken", "unsure", "plain"]
    cut: Position | None = None


def read_definition(path: Path) -> Definition:
    """Raises Invalid only if the file cannot be read, or is past a limit."""
    text, at = read_bytes(path).decode("utf-8-sig", "replace").replace("\r\n", "\n"), position(path)
    opening = _OPENING.match(text)
    if not opening or (end := text.find("---", opening.end())) < 0:
        meant = _as_meant(path)
        return Definition(meant or _file(path, {}), {}, "broken" if meant else "plain")
    front, start = text[opening.end() : end], Position(at.file, opening[0].count("\n") + 1)
    last = Position(at.file, start.line + front.count("\n"))
    try:
        keys = _keys(front, start)
    except NotYaml as error:
        sure = _SURELY_BROKEN.search(error.finding.message) and "\t" not in front
        state: Literal["broken", "unsure"] = "broken" if sure else "unsure"
        return Definition(_as_meant(path) or _file(path, {}), {}, state)
    rest, _, body = text[end:].partition("\n")
    file = replace(_file(path, keys), body=body, body_line=last.line + 1)
    if front.rpartition("\n")[2] or rest.strip().strip("-"):
        return Definition(_as_meant(path) or file, keys, "parsed", last)
    return Definition(file, keys, "parsed")


def names_in(value: Value) -> list[WrittenRule]:
    """The entries of a list of tools. Commas and spaces end one, except within parentheses."""
    entries = []
    for item in value.items() if isinstance(value.json, list) else [value]:
        text = item.json if isinstance(item.json, str) else ""
        start, inside = 0, False
        for mark in _PUNCTUATION.finditer(text):
            if mark[0] in "()":
                inside = mark[0] == "("
            elif not inside:
                entries.append(WrittenRule(text[start : mark.start()].strip(), item.at))
                start = mark.end()
        entries.append(WrittenRule(text[start:].strip(), item.at))
    if len(entries := [entry for entry in entries if entry.text]) > MOST_RULES:
        raise Invalid("too-large", value.at, f"{value.name} has more than {MOST_RULES:,} rules")
    return entries


def _as_meant(path: Path) -> AgentFile | None:
    try:
        return read_agent_file(path, Findings())
    except Invalid:
        return _file(path, {})


def _file(path: Path, keys: dict[str, Value]) -> AgentFile:
    name = keys["name"].json if "name" in keys else None
    usable = isinstance(name, str) and name.strip() and name.isprintable()
    # Both lists are read here, so that one that is past the limit is refused with its file.
    lists = {key: names_in(keys[key]) for key in ("tools", "disallowedTools") if key in keys}
    return AgentFile(
        path=path,
        name=str(name).strip()[:200] if usable else path.stem,
        at=keys["name"].at if "name" in keys else position(path),
        declared=tuple(entry.text for entry in lists["tools"]) if "tools" in lists else None,
        keys=keys,
        body="",
        body_line=1,
    )


def _plain(text: str) -> Json:
    """A number becomes True, since all that matters about it is that it is not text."""
    if (word := text.lower()) in ("", "~", "null"):
        return None
    return word != "false" if _NOT_TEXT.fullmatch(word) else text


_CLAUDE_CODE = Dialect(_plain, strict=False)


def _keys(front: str, start: Position) -> dict[str, Value]:
    if _DISPUTED.search(front):
        raise NotYaml("bad-yaml", start, "parsers disagree about this text")
    try:
        document = parse_yaml(front, start, _CLAUDE_CODE)
    except NotYaml:
        document = parse_yaml("\n".join(map(_repaired, front.split("\n"))), start, _CLAUDE_CODE)
    return document.entries() if isinstance(document.json, dict) else {}


def _repaired(line: str) -> str:
    """Claude Code's second try: it quotes one-line values, and indents with spaces."""
    match = _ONE_LINE.fullmatch(line)
    if not match:
        return re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), line)
    key, value = match.groups()
    quoted = value[0] in "'\"" and value[-1] == value[0]
    if quoted or not _NEEDS_QUOTES.search(value) or _is_list(value):
        return line
    return key + ': "' + re.sub(r'[\\"]', r"\\\g<0>", value) + '"'


def _is_list(value: str) -> bool:
    try:
        return value[0] + value[-1] == "[]" and bool(parse_yaml(value, Position(""), _CLAUDE_CODE))
    except NotYaml:
        return False
