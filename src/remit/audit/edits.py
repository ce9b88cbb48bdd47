"""Rewriting `tools` in an agent file or remit.toml, leaving every other byte, and the diff."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit

from remit.core.errors import Position, RemitError
from remit.core.values import Json
from remit.fleet.findings import Findings, Invalid
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.entries import entries_of
from remit.fleet.syntax.frontmatter import find_frontmatter, read_keys

_BOM = "\ufeff"
# What YAML would not read as it stands, in a line of plain text.
_NEEDS_QUOTES = re.compile(r":(\s|$)|\s#|^[^A-Za-z_]")


class CannotEdit(RemitError):
    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"{path}: {why}, so make this change by hand")


def source_of(path: Path) -> str:
    """The text exactly as it is stored. A file that does not exist is empty."""
    try:
        text = path.read_bytes().decode() if path.exists() else ""
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or re.search("\r(?!\n)", text):
        raise CannotEdit(path, "it is not UTF-8 with LF or CRLF line ends")
    return text


def with_tools(file: AgentFile, rules: Sequence[str]) -> str:
    """The agent file with `rules` as its `tools`, in the style in which they were written."""
    lines, first = _lines(source_of(file.path)), file.keys["tools"].at.line - 1
    later = [value.at.line - 1 for value in file.keys.values() if value.at.line - 1 > first]
    end = min(later, default=file.body_line - 2)
    while end > first + 1 and lines[end - 1].lstrip()[:1] in ("", "#"):
        end -= 1
    newline = "\r\n" if lines[first].endswith("\r\n") else "\n"
    written = [line + newline for line in _tools_lines(lines[first:end], rules)]
    text = "".join([*lines[:first], *written, *lines[end:]])
    if not _reads_as(text, file, rules):
        raise CannotEdit(file.path, "its `tools` key is not on lines of its own")
    return text


def _tools_lines(old: list[str], rules: Sequence[str]) -> list[str]:
    key, _, value = old[0].partition(":")
    item = next(filter(None, (re.match(r"\s*- ", line) for line in old[1:])), None)
    quoted = [json.dumps(rule, ensure_ascii=False) for rule in rules]
    if rules and item:
        pairs = zip(rules, quoted, strict=True)
        return [f"{key}:", *(item[0] + (q if _NEEDS_QUOTES.search(r) else r) for r, q in pairs)]
    if rules and not value.lstrip().startswith("[") and not any(map(_NEEDS_QUOTES.search, rules)):
        return [f"{key}: {', '.join(rules)}"]
    return [f"{key}: [{', '.join(quoted)}]"]


def _reads_as(text: str, file: AgentFile, rules: Sequence[str]) -> bool:
    try:
        front = find_frontmatter(text.lstrip(_BOM).replace("\r\n", "\n"), Position(""))
        keys = read_keys(front, Findings()) if front else {}
        tools = [entry.text for entry in entries_of(keys.pop("tools"))]
    except (Invalid, KeyError):
        return False
    others = {key: value.json for key, value in file.keys.items() if key != "tools"}
    return tools == list(rules) and others == {key: value.json for key, value in keys.items()}


def with_settings(path: Path, settings: Mapping[tuple[str, ...], Json]) -> str:
    """remit.toml with each of `settings` at its path of keys."""
    source = source_of(path)
    text = source.lstrip(_BOM)
    # tomlkit would run a new key into a last line that has no end.
    ended = text + "\n" if text and not text.endswith("\n") else text
    document, wanted = tomlkit.parse(ended), tomllib.loads(text)
    for (*tables, key), value in settings.items():
        place: Json = document
        plain = wanted
        for name in tables:
            if name not in place:
                inline = isinstance(place, tomlkit.items.InlineTable)
                place[name] = tomlkit.inline_table() if inline else tomlkit.table(name == tables[0])
            place, plain = place[name], plain.setdefault(name, {})
        place[key] = plain[key] = value
    edited = tomlkit.dumps(document)
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        edited = re.sub("\r?\n", "\r\n", edited)
    try:
        if tomllib.loads(edited) == wanted:
            return source.removesuffix(text) + edited
    except tomllib.TOMLDecodeError:
        pass
    raise CannotEdit(path, "its tables are laid out in a way that cannot be edited safely")


def unified_diff(edited: Mapping[Path, str], fleet: Path) -> tuple[Path, str]:
    """Where the diff applies (the current folder if it can, else the fleet's), and the diff."""
    folder = Path.cwd()
    if not all(path.is_relative_to(folder) for path in edited):
        folder = Path(os.path.commonpath([fleet, *(path.parent for path in edited)]))
    lines: list[str] = []
    for path, text in sorted(edited.items()):
        name = str(path.relative_to(folder)) + "\t" * (" " in str(path.relative_to(folder)))
        old = f"a/{name}" if path.exists() else os.devnull
        lines += difflib.unified_diff(_lines(source_of(path)), _lines(text), old, f"b/{name}")
    marker = "\n\\ No newline at end of file\n"
    return folder, "".join(line if line.endswith("\n") else line + marker for line in lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
