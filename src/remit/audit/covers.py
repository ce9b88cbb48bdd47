"""Narrowing one rule to the paths or commands that it was used for."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TypeAlias

from remit.audit import scopes
from remit.policy import commands, patterns, secrets
from remit.policy.rules import Rule

# The segments of a path or the words of a command, and whether everything that starts with them is
# included.
Item: TypeAlias = tuple[tuple[str, ...], bool]
# The rule for an item, if there is one that the original rule includes.
Speller: TypeAlias = Callable[[tuple[str, ...], bool], Rule | None]

# More rules than this with one start become one rule for that start.
FEW = 3
# A rule that would take more than this to replace stays as it is.
MOST = 8
_DEEPEST = 32


def narrowed_paths(rule: Rule, used: Collection[Item]) -> list[Rule]:
    pattern = patterns.parse(rule.scope or ".")

    def spell(names: tuple[str, ...], folder: bool) -> Rule | None:
        if not pattern.covers(list(names), folder=folder):
            return None
        # A rule that spells out a secret's name reveals it, so the new rule may do that only if the
        # original did.
        if secrets_spelt(rule, names) != set(filter(secrets.is_secret, names)):
            return None
        made = scopes.path_rule(rule.tool, pattern.anchor, names, folder=folder)
        same = made and patterns.parse(made.scope or ".").segments == pattern.segments
        return rule if same else made

    return _narrowed(rule, used, spell)


def secrets_spelt(rule: Rule, names: tuple[str, ...]) -> set[str]:
    """Those of `names` that are hidden as secrets, and that `rule` spells out."""
    segments = patterns.parse(rule.scope or ".").segments
    hidden = filter(secrets.is_secret, names)
    return {name for name in hidden if any(secrets.spells(s, name) for s in segments)}


def narrowed_commands(rule: Rule, used: Collection[tuple[str, ...]]) -> list[Rule]:
    def spell(words: tuple[str, ...], more: bool) -> Rule | None:
        # Only a scope that ends in `*` allows whatever follows a command that it allows.
        scope = rule.scope
        if scope and not (commands.allows(scope, words) and (scope.endswith("*") or not more)):
            return None
        return scopes.command_rule(words, more=more)

    items = {(words := scopes.spellable(argv), words != argv) for argv in used}
    return _narrowed(rule, items, spell)


def _narrowed(rule: Rule, used: Collection[Item], spell: Speller) -> list[Rule]:
    items = {(parts[:_DEEPEST], more or len(parts) > _DEEPEST) for parts, more in used}
    rules = _cover((), items, spell)
    return [rule] if rules is None or len(rules) > MOST or rule in rules else rules


def _cover(start: tuple[str, ...], items: Collection[Item], spell: Speller) -> list[Rule] | None:
    """Rules for `items`, which all begin with `start`. None if some cannot be spelt."""
    whole = spell(start, True) if start else None
    if (start, True) in items:
        return [whole] if whole else None
    groups: defaultdict[str, set[Item]] = defaultdict(set)
    found: list[list[Rule] | None] = []
    for parts, more in items:
        if parts == start:
            found.append([exact] if (exact := spell(start, False)) else None)
        else:
            groups[parts[len(start)]].add((parts, more))
    if start and len(groups) > FEW:
        return [whole] if whole else None
    found += (_cover((*start, name), groups[name], spell) for name in sorted(groups))
    if None in found:
        return [whole] if whole else None
    rules = [rule for part in found for rule in part or ()]
    return [whole] if whole and len(rules) > FEW else rules
