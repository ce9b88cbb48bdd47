"""Finding a Markdown file's frontmatter, and reading its keys."""

import re
from typing import NamedTuple

from remit.core.errors import Position
from remit.fleet.findings import Findings, Invalid
from remit.fleet.syntax.known_keys import GRANT_KEYS, intended, spelling
from remit.fleet.syntax.lenient import DIALOGUE, read_leniently
from remit.fleet.syntax.table import Value
from remit.fleet.syntax.yaml_text import NotYaml, given_twice, parse_yaml

_DASHES = re.compile(r"-{3,}\s*")
_DASH_LIKE = re.compile(r"\s*([-\u2010-\u2015]{2,}|[\u2013\u2014]|\+{3}).{0,40}")
_TELLTALE = re.compile(r"\s*(name|description|tools|disallowedTools)\s*[:=]")
_GRANT_KEY = re.compile(rf"\s*({'|'.join(GRANT_KEYS)}|(?i:(?:(?:dis)?allowed[-_]?)?tools))\s*:")
_NEAR_TOP = 40
_MOST_LINES = 10_000


class Frontmatter(NamedTuple):
    """`lines` begin at `start`; `body` begins on line `body_line`."""

    lines: list[str]
    start: Position
    body: str
    body_line: int


def find_frontmatter(text: str, at: Position) -> Frontmatter | None:
    """None for plain Markdown. Raises Invalid if the frontmatter is only almost there."""
    lines = text.split("\n")
    first = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if not _DASHES.fullmatch(lines[first].lstrip()):
        _refuse_near_miss(lines[first : first + _NEAR_TOP], Position(at.file, first + 1))
        return None
    indent = lines[first][: lines[first].index("-")]
    for last in range(first + 1, len(lines)):
        if last - first > _MOST_LINES + 1:
            raise Invalid("too-large", at, f"the frontmatter has more than {_MOST_LINES:,} lines")
        if _DASHES.fullmatch(lines[last].removeprefix(indent)):
            start, body = Position(at.file, first + 2), "\n".join(lines[last + 1 :])
            return Frontmatter(lines[first + 1 : last], start, body, last + 2)
    fix = "end it with a line that holds only ---"
    raise Invalid(
        "bad-frontmatter", Position(at.file, first + 1), "the frontmatter never ends", fix
    )


def _refuse_near_miss(lines: list[str], at: Position) -> None:
    # A fence on the first line wraps a pasted agent; a later one holds an example.
    fences = (n for n, line in enumerate(lines) if n and line.lstrip().startswith(("```", "~~~")))
    lines = lines[: next(fences, None)]
    keys = [n for n, line in enumerate(lines) if _TELLTALE.match(line)]
    if keys and (keys[0] == 0 or len(keys) > 1 or any(map(_DASH_LIKE.fullmatch, lines))):
        message = "this looks like an agent, but its frontmatter does not open the file"
        fix = "put the keys at the very top, between two lines that hold only ---"
        raise Invalid("bad-frontmatter", at, message, fix)


def read_keys(front: Frontmatter, findings: Findings) -> dict[str, Value]:
    written = _as_yaml(front)
    if written is None or _holds_dialogue(list(written)):
        written = read_leniently(front.lines, front.start, findings)
    keys: dict[str, Value] = {}
    for key, value in written.items():
        with findings.guard():
            if keys.setdefault(spelling(key), value) is not value:
                raise given_twice(spelling(key), value.at)
    _refuse_swallowed_keys(front, keys, findings)
    return keys


def _as_yaml(front: Frontmatter) -> dict[str, Value] | None:
    try:
        document = parse_yaml("\n".join(front.lines), front.start)
    except NotYaml:
        return None
    if document.json is None:
        return {}
    return document.entries() if isinstance(document.json, dict) else None


def _holds_dialogue(keys: list[str]) -> bool:
    """A description continued on `user:` lines can happen to be valid YAML."""
    following = keys[keys.index("description") + 1 :] if "description" in keys else []
    return bool(following) and (following[0].lower() in DIALOGUE or "assistant" in following)


def _refuse_swallowed_keys(front: Frontmatter, keys: dict[str, Value], findings: Findings) -> None:
    """A part of the grant must not pass for a line of some text, or of the prompt."""
    starts = {value.at.line: value for value in keys.values()}
    owner = None
    for line, text in enumerate(front.lines, front.start.line):
        if line in starts:
            owner = starts[line]
        elif owner and isinstance(owner.json, str) and (key := _missing_key(text, keys)):
            message = f"'{key}' is read as part of {owner.name}, not as a key"
            fix = "start it at the left margin, outside any quotes, or reword the line"
            findings.error("ambiguous-frontmatter", Position(front.start.file, line), message, fix)
    for line, text in enumerate(front.body.partition("\n\n")[0].split("\n"), front.body_line):
        # A prompt may well begin with "Tools:".
        if (key := _missing_key(text, keys)) and key[0].islower():
            message = f"'{key}' stands below the end of the frontmatter"
            fix = "move it above the closing ---, or reword the line"
            findings.error("ambiguous-frontmatter", Position(front.start.file, line), message, fix)


def _missing_key(line: str, keys: dict[str, Value]) -> str | None:
    match = _GRANT_KEY.match(line)
    return match[1] if match and intended(match[1]) not in keys else None
