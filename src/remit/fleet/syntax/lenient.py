"""Frontmatter that is not valid YAML, read key by key wherever only one meaning is possible."""

import re
from dataclasses import dataclass

from remit.core.errors import Position
from remit.fleet.findings import Findings, Invalid, quoted
from remit.fleet.syntax.known_keys import (
    BINDING_KEYS,
    GRANT_KEYS,
    KNOWN_KEYS,
    RULE_KEYS,
    intended,
    spelling,
)
from remit.fleet.syntax.table import Value
from remit.fleet.syntax.yaml_text import NotYaml, given_twice, parse_yaml

DIALOGUE = frozenset({"user", "assistant", "context", "example", "commentary"})
_KEY = re.compile(r"""(["']?)([A-Za-z_][\w-]*(?: [Tt]ools)?)\1\s*:(.*)""")
_BLOCK_FIX = "write 'description: |' and indent all of its lines"


@dataclass
class _Block:
    """A key and its lines. `continued` marks a description that goes on at the left margin."""

    key: str
    at: Position
    lines: list[str]
    continued: bool = False

    @property
    def describes(self) -> bool:
        return spelling(self.key) == "description"


def read_leniently(lines: list[str], start: Position, findings: Findings) -> dict[str, Value]:
    keys: dict[str, Value] = {}
    for block in _blocks(lines, start, findings):
        with findings.guard():
            if block.key in keys:
                raise given_twice(block.key, block.at)
            keys[block.key] = _value(block)
    return keys


def _blocks(lines: list[str], start: Position, findings: Findings) -> list[_Block]:
    blocks: list[_Block] = []
    for number, line in enumerate(lines, start.line):
        at = Position(start.file, number)
        last = blocks[-1] if blocks else None
        match = _KEY.fullmatch(line)
        if match and _is_key(match[2], last):
            if last and last.continued and match[2] in GRANT_KEYS and _is_unfinished(last):
                message = f"'{match[2]}' may be a key or a line of the description"
                findings.error("ambiguous-frontmatter", at, message, _BLOCK_FIX)
            blocks.append(_Block(match[2], at, [match[3].strip()]))
        elif last and (not line.strip() or line[0] in " \t#-]}"):
            last.lines.append(line)
        elif last and last.describes:
            last.lines.append(line)
            last.continued = True
        elif line.strip() and not line.lstrip().startswith("#"):
            message = f"{quoted(line)} is neither a key nor clearly part of one"
            fix = f"indent it under its key; for a long description, {_BLOCK_FIX}"
            findings.error("ambiguous-frontmatter", at, message, fix)
    return blocks


def _is_key(word: str, last: _Block | None) -> bool:
    if word in KNOWN_KEYS:
        return True
    if word.lower() in DIALOGUE:
        return False
    if last and last.describes and (last.continued or word == "Examples"):
        # In a description, a line such as "Output: a report" is prose. A word that could be meant
        # to restrict the agent still counts as a key, so that it is not lost.
        meant = intended(word)
        return meant in ("tools", "disallowedTools") or (word[0].islower() and meant is not None)
    return True


def _is_unfinished(description: _Block) -> bool:
    text = "\n".join(description.lines)
    return (
        text.count("<example>") > text.count("</example>")
        or text.count("```") % 2 == 1
        or text.rstrip().endswith(":")
    )


def _value(block: _Block) -> Value:
    key = spelling(block.key)
    text = "\n".join(block.lines)
    if not block.continued:
        try:
            return parse_yaml(f"{block.key}: {text}", block.at).child(block.key)
        except NotYaml:
            if key in BINDING_KEYS or key == "examples":
                text = _rules_on_one_line(block) if key in RULE_KEYS else ""
                if not text:
                    raise
    text = "\n".join(line.strip() for line in text.split("\n")).strip()
    return Value(text, block.at, path=(block.key,))


def _rules_on_one_line(block: _Block) -> str:
    """Rules such as `*` or `Bash(git commit -m fix: *)`, which YAML wants in quotes."""
    if any(line.strip() and not line.lstrip().startswith("#") for line in block.lines[1:]):
        return ""
    text = block.lines[0]
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    if re.search(r"""\s#|(^|,)\s*["'\[]""", text):
        message = f"{block.key} can be read in more than one way"
        raise Invalid("bad-yaml", block.at, message, 'write a list of quoted rules: ["A", "B(x)"]')
    return text
