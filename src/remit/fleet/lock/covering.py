"""Whether one rule takes in all of another. When that cannot be shown, the answer is no."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile

from remit.policy import commands, hosts, patterns, secrets
from remit.policy.builtins import AGENT, BASH, FILE_TOOLS, READ, WEB_FETCH, WRITERS
from remit.policy.grant import Grant
from remit.policy.rules import Rule
from remit.policy.wrappers import split_assignments

# Stands for whatever a `*` may match. Only another `*` matches it.
_ANYTHING = "\x01"
_MOST_ALIKE = 64


class Rules:
    """Rules by the literal start of their scopes, so that a search need not try every one."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._all: dict[Rule, Rule] = {}
        self._by_stem: dict[tuple[str, ...], list[Rule]] = {}
        for rule in rules:
            self._all.setdefault(rule, rule)
            self._by_stem.setdefault(_stem(rule), []).append(rule)

    def around(self, narrow: Rule) -> list[Rule]:
        """The rules that might cover `narrow`. A missed one can only make a grant look wider."""
        stem = _stem(narrow)
        found = [self._all[narrow]] if narrow in self._all else []
        for length in range(len(stem) + 1):
            found += self._by_stem.get(stem[:length], [])[:_MOST_ALIKE]
        return found

    def catching(self, narrow: Rule) -> Rule | None:
        """Of deny or ask rules, one that matches every call that `narrow` does."""
        return next((wide for wide in self.around(narrow) if catches_all(wide, narrow)), None)


@lru_cache(maxsize=32768)
def _stem(rule: Rule) -> tuple[str, ...]:
    if rule.tool in FILE_TOOLS:
        kind, parts = "path", patterns.parse(rule.scope or ".").segments
    elif rule.tool.startswith("mcp__"):
        kind, parts = "mcp", tuple(rule.tool.split("__"))
    elif rule.tool == WEB_FETCH:
        kind, parts = "host", tuple(hosts.pattern_of(rule.scope or ":*").split(".")[::-1])
    else:
        kind, parts = rule.tool, tuple(words_of(rule.scope or ""))
    return (kind, *takewhile(lambda part: "*" not in part, parts[:8]))


def grants_all(wide: Rule, narrow: Rule) -> bool:
    """Whether the allow rule `wide` allows every call that the allow rule `narrow` does.

    A file tool with no scope covers neither secrets nor paths outside the workspace.
    """
    if not wide.names(narrow.tool):
        return False
    if narrow.tool in FILE_TOOLS:
        within = path_within(narrow.scope, wide.scope)
        return within and secret_names(narrow.scope) <= secret_names(wide.scope)
    return _scope_within(narrow, wide.scope)


def catches_all(wide: Rule, narrow: Rule) -> bool:
    """Whether the deny or ask rule `wide` matches every call that `narrow` does."""
    if wide.scope is None:
        return wide.names(narrow.tool)
    if narrow.tool in FILE_TOOLS:
        family = WRITERS if narrow.tool in WRITERS else (narrow.tool,)
        return wide.tool in (*family, READ) and path_within(narrow.scope, wide.scope)
    return wide.tool == narrow.tool and _scope_within(narrow, wide.scope)


def binds(rule: Rule, grant: Grant) -> bool:
    """Whether a deny or ask rule bears on anything that `grant` lists."""
    listed = {allowed.tool for allowed in grant.allow}
    if rule.tool == AGENT:
        return any(r.tool == AGENT and rule.scope in (None, r.scope) for r in grant.allow)
    if rule.tool == READ:
        return not listed.isdisjoint((*FILE_TOOLS, BASH))
    if rule.tool in WRITERS and rule.scope:
        return not listed.isdisjoint(WRITERS)
    if rule.names_hosts and grant.sandbox.network:
        return True
    if "*" in rule.tool:
        return any(tool.startswith("mcp__") for tool in listed)
    return any(rule.names(tool) or Rule(tool).names(rule.tool) for tool in listed)


def secret_names(scope: str | None) -> set[str]:
    """The segments of a path scope that may spell out a hidden file's name."""
    segments = patterns.parse(scope or ".").segments
    return secrets.places_spelt(segments) | {
        segment
        for segment in segments
        for stem in [segment.rstrip("*")]
        if any(map(secrets.is_secret, (segment, stem, stem + ".*")))
    }


def path_within(narrow: str | None, wide: str | None) -> bool:
    inner, outer = patterns.parse(narrow or "."), patterns.parse(wide or ".")
    if inner.anchor != outer.anchor:
        return False
    if ".." in (*inner.segments, *outer.segments):
        return inner == outer
    if inner == outer or not outer.segments:
        return True
    if re.search(r"[?\[\\]", "".join(inner.segments + outer.segments)):
        return False
    if inner.segments.count("**") > 1:
        return False
    # A quick test first: most pairs of patterns already differ in their last segment.
    if not any(patterns.fits(outer.segments[-1], name) for name in _sample(inner.segments, 1)):
        return False
    return all(
        outer.covers(_sample(inner.segments, depth), folder=inner.folders_only)
        for depth in range(len(outer.segments) + 2)
    )


def _sample(segments: tuple[str, ...], depth: int) -> list[str]:
    repeated = (s for segment in segments for s in [segment] * (depth if segment == "**" else 1))
    return [segment.replace("*", _ANYTHING) for segment in repeated]


def words_of(scope: str) -> list[str]:
    """The words of a command scope, with a trailing `:*` as the word `*`."""
    text = scope.removesuffix(":*")
    words = text.split()
    with suppress(ValueError):
        words = shlex.split(text)
    return [*words, "*"] if scope.endswith(":*") else words


def _scope_within(narrow: Rule, wide: str | None) -> bool:
    if wide is None or wide == narrow.scope:
        return True
    if narrow.tool == WEB_FETCH:
        host = hosts.pattern_of(narrow.scope or "domain:*")
        return hosts.matches(hosts.pattern_of(wide), host)
    if narrow.tool != BASH or narrow.scope is None:
        return False
    words = [word.replace("*", _ANYTHING) for word in words_of(narrow.scope)]
    program = split_assignments(words)[1][:1]
    if not program or _ANYTHING in program[0]:
        return False
    samples = [words, words[:-1]] if words[-1] == _ANYTHING else [words]
    return all(commands.allows(wide, sample) for sample in samples)
