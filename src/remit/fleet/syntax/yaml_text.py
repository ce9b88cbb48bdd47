"""YAML as JSON with lines, built from the parser's events so that limits apply as it is read.

There is one builder. A `Dialect` holds the little in which Remit and Claude Code differ.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from remit.core.errors import Position
from remit.core.values import Json
from remit.fleet.findings import Invalid, quoted
from remit.fleet.syntax.known_keys import RULE_KEYS
from remit.fleet.syntax.table import DEEPEST, KeyPath, Lines, Value, too_deep

_MOST_VALUES = 50_000
_CHARACTERS_A_VALUE = 100
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_DECIMAL = re.compile(r"[-+]?[0-9]{0,30}\.[0-9]{1,30}([eE][-+]?[0-9]{1,2})?")
_RULE_PATHS = frozenset((key,) for key in RULE_KEYS)


class NotYaml(Invalid):
    """Text that a YAML parser rejects, as opposed to YAML that is past a limit."""


class Dialect(NamedTuple):
    """`plain` gives the value of a scalar that has no quotes.

    A `strict` dialect refuses tags, merges, repeated keys and keys that are not text, and keeps
    a rule whole in a list such as `[Agent(a, b)]`. Otherwise tags and such keys are ignored, and
    the last of a repeated key counts.
    """

    plain: Callable[[str], Json]
    strict: bool


def _plain(text: str) -> Json:
    """As in YAML 1.2: `off` and `no` are words, not booleans."""
    if len(text) <= len("false") and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


_REMIT = Dialect(_plain, strict=True)


def parse_yaml(text: str, start: Position, dialect: Dialect = _REMIT) -> Value:
    """`start` is where the first line of `text` stands."""
    builder = _Builder(text, start, dialect)
    try:
        return Value(builder.document(), start, builder.lines)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = min(mark.line, text.rstrip().count("\n")) if mark else 0
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise _not_yaml(Position(start.file, start.line + line), problem) from None


def _not_yaml(at: Position, problem: str) -> NotYaml:
    return NotYaml("bad-yaml", at, f"this is not valid YAML: {problem}")


class _Builder:
    def __init__(self, text: str, start: Position, dialect: Dialect) -> None:
        self.lines: Lines = {}
        self._plain, self._strict = dialect
        self._source = text.split("\n")
        self._start = start
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, tuple[Json, int, int]] = {}
        self._size = 0
        self._depth = 0

    def document(self) -> Json:
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return None
        value = self._node(next(self._events), ())
        next(self._events)
        if not isinstance(event := next(self._events), yaml.StreamEndEvent):
            raise _not_yaml(self._at(event), "it holds more than one document")
        return value

    def _at(self, event: Any) -> Position:
        return Position(self._start.file, self._start.line + event.start_mark.line)

    def _node(self, event: Any, path: KeyPath) -> Json:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _not_yaml(self._at(event), f"*{event.anchor} refers to nothing")
            value, size, depth = self._anchors[event.anchor]
            self._grow(event, size, len(path) + depth)
            return value
        if event.tag and self._strict:
            raise _not_yaml(self._at(event), "a value that starts with '!' needs quotes")
        before = self._size
        self._grow(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_A_VALUE, len(path))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else self._plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            joins = self._strict and bool(event.flow_style) and path in _RULE_PATHS
            value = self._list(path, joins=joins)
        else:
            value = self._map(path)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - before, self._depth - len(path))
        return value

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._depth = max(self._depth, depth)
        if depth > DEEPEST:
            raise too_deep(self._at(event))
        if self._size > _MOST_VALUES:
            message = f"this expands to more than {_MOST_VALUES:,} values"
            raise Invalid("too-large", self._at(event), message)

    def _list(self, path: KeyPath, *, joins: bool) -> list[Json]:
        items: list[Json] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.lines[(*path, len(items))] = self._at(event).line
            item = self._node(event, (*path, len(items)))
            whole = joins and isinstance(item, str) and not getattr(event, "style", True)
            items.append(self._whole_rule(event) if whole else item)
        return items

    def _whole_rule(self, first: Any) -> str:
        """YAML cuts `[Agent(a, b)]` at the comma, so the rule is taken from the source."""
        last, depth = first, first.value.count("(") - first.value.count(")")
        while depth > 0:
            last = next(self._events)
            if not isinstance(last, yaml.ScalarEvent) or self._at(last) != self._at(first):
                raise _not_yaml(self._at(first), f"{quoted(first.value)} needs quotes")
            depth += last.value.count("(") - last.value.count(")")
        if last is first:
            return str(first.value)
        line: str = self._source[min(first.start_mark.line, len(self._source) - 1)]
        return line[first.start_mark.column : last.end_mark.column]

    def _map(self, path: KeyPath) -> dict[str, Json]:
        members: dict[str, Json] = {}
        unnamed = (*path, "")
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if self._strict:
                self._refuse_odd_key(event, members)
            key = event.value if isinstance(event, yaml.ScalarEvent) else self._node(event, unnamed)
            inner = (*path, key) if isinstance(key, str) else unnamed
            self.lines[inner] = self._at(event).line
            value = self._node(next(self._events), inner)
            if isinstance(key, str):
                members[key] = value
        return members

    def _refuse_odd_key(self, event: Any, members: dict[str, Json]) -> None:
        at = self._at(event)
        if not isinstance(event, yaml.ScalarEvent):
            raise _not_yaml(at, "a key must be text")
        if event.value == "<<":
            raise Invalid("bad-yaml", at, "'<<' is not supported", "write the keys out")
        if event.value in members:
            raise given_twice(event.value, at)


def given_twice(key: str, at: Position) -> NotYaml:
    return NotYaml("duplicate-key", at, f"{quoted(key)} is given twice", "keep one")
