"""Writing the rule that names one path or command, or all that start alike."""

import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from remit.core.errors import Position
from remit.fleet.findings import Invalid
from remit.fleet.syntax.entries import entries_of
from remit.fleet.syntax.table import Value
from remit.policy import commands
from remit.policy.builtins import BASH
from remit.policy.paths import Places
from remit.policy.patterns import Anchor, below
from remit.policy.rules import Rule, RuleError, parse_rules

_PREFIXES = {"workspace": "", "home": "~/", "top": "//"}
_GLOB_SYNTAX = re.compile(r"[*?\[]")
_UNWRITABLE = re.compile(r"[,{()\\]|\s$")
_LONGEST_WORD = 100


def anchored(path: str, places: Places) -> tuple[Anchor, list[str]]:
    """The nearest anchor of `path`, and the names that lead from it."""
    if (names := below(path, places.workspace)) is not None:
        return "workspace", names
    if (names := below(path, places.home)) is not None:
        return "home", names
    return "top", below(path, "/") or []


def path_rule(tool: str, anchor: Anchor, names: Sequence[str], *, folder: bool) -> Rule | None:
    """The rule for exactly this file or folder, if the syntax can spell it."""
    if any("\\" in name for name in names):
        return None
    return _path_rule(tool, anchor, [_escaped(name) for name in names], folder)


def nearest_path_rule(
    tool: str, anchor: Anchor, names: Sequence[str], *, folder: bool
) -> Rule | None:
    """As `path_rule`, with `?` for each character that no rule can hold."""
    printable = ("".join(c if c.isprintable() else "," for c in name) for name in names)
    globs = [_escaped(_UNWRITABLE.sub("\0", name)).replace("\0", "?") for name in printable]
    return path_rule(tool, anchor, names, folder=folder) or _path_rule(tool, anchor, globs, folder)


def spellable(argv: Sequence[str]) -> tuple[str, ...]:
    """The leading words of `argv` that a rule can hold as they are."""

    def is_plain(word: str) -> bool:
        fits = 0 < len(word) <= _LONGEST_WORD and word.isprintable()
        return fits and not re.search(r"[*(),]", word)

    return tuple(takewhile(is_plain, argv))


def command_rule(words: Sequence[str], *, more: bool) -> Rule | None:
    """The rule for these `spellable` words, and with `more` for any that follow them."""
    scope = shlex.join(words) + ":*" * more
    return _readable(Rule(BASH, scope)) if commands.allows(scope, words) else None


def _escaped(name: str) -> str:
    return _GLOB_SYNTAX.sub(r"\\\g<0>", name)


def _path_rule(tool: str, anchor: Anchor, globs: list[str], folder: bool) -> Rule | None:
    if anchor == "workspace" and not globs:
        return Rule(tool)
    scope = _PREFIXES[anchor] + "/".join([*globs, *["**"] * folder])
    # Add a prefix where needed: a scope with no slash matches at any depth, and some first
    # characters have a special meaning.
    if anchor == "workspace" and ("/" not in scope or scope[0] in "~! "):
        scope = f"./{scope}"
    return _readable(Rule(tool, scope))


def _readable(rule: Rule) -> Rule | None:
    """`rule`, if the loader reads it back from a list as it is."""
    try:
        entries = entries_of(Value(f"{rule}, {rule}", Position("")))
        read = [parse_rules(entry.text) for entry in entries]
    except (Invalid, RuleError):
        return None
    return rule if read == [(rule,), (rule,)] and str(rule).isprintable() else None
