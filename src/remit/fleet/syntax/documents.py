"""TOML and JSON files as located values. Their parsers give no lines, so a scan adds them."""

import json
import re
import tomllib
import unicodedata
from collections import deque
from collections.abc import Callable
from pathlib import Path

from remit.core.errors import Position
from remit.core.values import Json
from remit.fleet.findings import Invalid, position, quoted
from remit.fleet.syntax.files import LARGEST_FILE, read_text
from remit.fleet.syntax.table import DEEPEST, KeyPath, Lines, Value, too_deep

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|\#[^\n]*'''
    r"""|[\n\[\]{},=:.]|[^\s\[\]{},=:.#"']+""",
    re.DOTALL,
)
# tomllib's cost is quadratic in the length of a dotted key.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){64}""")


def read_toml(path: Path, largest: int = LARGEST_FILE) -> Value:
    text, at = read_text(path, largest), position(path)
    if _LONG_KEY.search(text):
        raise too_deep(at)
    try:
        # The round trip turns TOML's dates into strings.
        value = json.loads(json.dumps(tomllib.loads(text), default=str))
    except RecursionError:
        raise too_deep(at) from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        at = position(path, int(line[1]) if line else text.rstrip().count("\n") + 1)
        message = f"this is not valid TOML: {error}"
        raise Invalid("bad-toml", at, message, _remedy(text, error)) from None
    return Value(value, at, _LineFinder(text, at).toml())


def read_json(path: Path) -> Value:
    text, at = read_text(path), position(path)
    try:
        value = json.loads(text if text.strip() else "{}", object_pairs_hook=_unique(at))
    except RecursionError:
        raise too_deep(at) from None
    except ValueError as error:
        at = position(path, getattr(error, "lineno", 1))
        message = f"this is not valid JSON: {error}"
        raise Invalid("bad-json", at, message, _remedy(text, error)) from None
    scan = _LineFinder(text, at)
    scan.value(())
    return Value(value, at, scan.lines)


def _remedy(text: str, error: ValueError) -> str | None:
    """For what pasting leaves where a parser stopped. The line is not shown: it may hold a key."""
    place = re.search(r"line (\d+),? column (\d+)", str(error))
    if not place:
        return None
    lines = text.split("\n")
    number, column = int(place[1]) - 1, int(place[2]) - 1
    before, rest = "".join([*lines[:number], lines[number][:column]]), lines[number][column:]
    if rest.startswith("```"):
        return "remove the Markdown fence"
    if rest.startswith(("//", "/*")):
        return "remove the comment"
    if "trailing comma" in str(error) or re.match(r",[\]}]", before.rstrip()[-1:] + rest):
        return "remove the comma before the closing bracket"
    if not rest[:1].isascii():
        return f"retype the {unicodedata.name(rest[0], 'character').lower()} there"
    return None


def _unique(at: Position) -> Callable[[list[tuple[str, Json]]], Json]:
    def build(pairs: list[tuple[str, Json]]) -> Json:
        built: dict[str, Json] = {}
        for key, value in pairs:
            if key in built:
                raise Invalid("duplicate-key", at, f"{quoted(key)} is given twice", "keep one")
            built[key] = value
        return built

    return build


class _LineFinder:
    """Finds the line of each key and list item in a document that is known to be valid."""

    def __init__(self, text: str, at: Position) -> None:
        self.lines: Lines = {}
        self._file = at.file
        self._line = 1
        self._tokens = deque(token for token in _TOKEN.findall(text) if token[0] != "#")

    def toml(self) -> Lines:
        table: KeyPath = ()
        while self._skip("\n"):
            if self._peek() == "[":
                self._skip("[")
                table = self._key(())
                self._skip("]")
            else:
                self._pair(table)
        return self.lines

    def value(self, path: KeyPath) -> None:
        if len(path) > DEEPEST:
            raise too_deep(Position(self._file, self._line))
        opening = self._skip("\n")
        if opening not in ("[", "{"):
            while self._peek() not in ("", "\n", ",", "]", "}"):
                self._take()
            return
        self._take()
        index = 0
        while self._skip("\n", ",") not in ("", "]", "}"):
            if opening == "{":
                self._pair(path)
            else:
                self.lines[(*path, index)] = self._line
                self.value((*path, index))
                index += 1
        self._take()

    def _pair(self, table: KeyPath) -> None:
        path = self._key(table)
        self._skip("\n", "=", ":")
        self.value(path)

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            path = (*path, self._take().strip("\"'"))
            self.lines.setdefault(path, self._line)
            if self._peek() != ".":
                return path
            self._take()

    def _peek(self) -> str:
        return self._tokens[0] if self._tokens else ""

    def _take(self) -> str:
        token = self._tokens.popleft() if self._tokens else ""
        self._line += token.count("\n")
        return token

    def _skip(self, *tokens: str) -> str:
        while self._peek() in tokens:
            self._take()
        return self._peek()
