"""Decisions about paths. Every path here is absolute and normal; resolving links is I/O.

File workers import this module, so it stays light, and a `PathPolicy` travels as JSON.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from remit.policy import patterns, secrets
from remit.policy.patterns import below, fold
from remit.policy.verdicts import Decision, Verdict, weigh

GIT = ".git"
PROTECTED_NAMES = frozenset({GIT, ".claude", "remit.toml", "remit.lock"})
# Remit's temp folders and mirrors have names that start so, and hold other agents' files.
TEMP_PREFIX = "remit-sandbox-"
# A process's folder shows its environment and memory, and Remit's hold the model keys.
_PROCESS = re.compile(r"/proc/\d+(/|$)")


class Places(NamedTuple):
    """Where rules are anchored, and what no rule can open. All have their links resolved.

    `protected` are the fleet's own files and folders. Deny and ask rules also bind at each of
    `projects`, the folders and workspaces of the fleets that they came from, and worktrees in the
    workspace. `aliases` pairs each of their scopes that leads through a link with its target's.

    With `copy`, changes to the workspace go to the private copy in that folder, which is a copy of
    `copied` if that is given and holds the workspace. `git` is the repository's own folder,
    where that has another name than `.git`. `obeyed` are the hooks and settings of the user's git
    that lie outside `.git`. `moved` are the secrets that a variable or a link has taken from their
    usual places.
    """

    workspace: str
    home: str
    state: str
    protected: Sequence[str] = ()
    projects: Sequence[str] = ()
    copy: str | None = None
    aliases: Sequence[tuple[str, str]] = ()
    git: str | None = None
    obeyed: Sequence[str] = ()
    copied: str | None = None
    moved: Sequence[str] = ()

    def shown(self, path: str) -> str:
        """`path` relative to the workspace, when it is inside."""
        names = below(path, self.workspace)
        return path if names is None else "/".join(names) or "."


class PathRule(NamedTuple):
    """A rule on paths. With no scope, an allow rule means the workspace, and others everything."""

    text: str
    scope: str | None


class PathPolicy(NamedTuple):
    """What one tool may do with paths. With `within`, a path must also match one of those."""

    places: Places
    writes: bool
    allow: Sequence[PathRule]
    ask: Sequence[PathRule] = ()
    deny: Sequence[PathRule] = ()
    within: Sequence[PathRule] = ()

    @classmethod
    def from_json(cls, value: Any) -> "PathPolicy":
        places, writes, *lists = value
        return cls(Places(*places), writes, *([PathRule(*r) for r in rules] for rules in lists))

    def judge(self, path: str, *, folder: bool = False, certificate: bool = False) -> Decision:
        """The name of a file that holds only a public `certificate` does not make it a secret."""
        names = self._names(path)
        return self._judge(path, folder, names[:-1] if certificate else names)

    def by_rules(self, path: str, *, folder: bool = False) -> Decision:
        """The decision if no name on the path were that of a likely secret."""
        return self._judge(path, folder, [])

    def _judge(self, path: str, folder: bool, telling: Sequence[str]) -> Decision:
        if reason := self.barrier(path):
            return Decision(Verdict.DENY, None, reason)
        allowing = [rule for rule in self.allow if self._grants(rule, path, folder)]
        narrowing = [rule for rule in self.within if self._grants(rule, path, folder)]
        if self.within and not narrowing:
            allowing = []
        # For a path outside the grant, give the same reason whether it is a file or a folder, so
        # that the denial reveals nothing.
        denying = self._first_binding(self.deny, path, folder or not allowing)
        rules = allowing + narrowing
        hidden = _unnamed_secret(path, folder, telling, rules, self.places) if allowing else None
        if hidden and not denying:
            reason = f"'{hidden}' is hidden as a likely secret, unless a rule spells out its name"
            return Decision(Verdict.DENY, None, reason)
        decision = weigh(
            allowing[0].text if allowing else None,
            self._first_binding(self.ask, path, folder),
            denying,
        )
        if self.writes and decision.verdict is Verdict.ALLOW and self._is_obeyed(path, allowing):
            return Decision(Verdict.ASK, None, "the user's git runs it, or takes settings from it")
        return decision

    def _is_obeyed(self, path: str, allowing: Sequence[PathRule]) -> bool:
        """Whether it is a hook or holds git's settings, and no rule spells out that place."""
        places = [each for each in self.places.obeyed if below(fold(path), fold(each)) is not None]
        scopes = (patterns.parse(rule.scope) for rule in allowing if rule.scope)
        spelt = ("/".join([self.base(each).rstrip("/"), *each.stem]) for each in scopes)
        return bool(places) and all(below(s, place) is None for s in spelt for place in places)

    def allows(self, path: str, *, folder: bool = False, certificate: bool = False) -> bool:
        """Whether `path` is allowed outright, with no approval."""
        return self.judge(path, folder=folder, certificate=certificate).verdict is Verdict.ALLOW

    def approved(self, path: str, *, folder: bool = False) -> "PathPolicy":
        """This policy for a call on `path` that the gate let through: its ask rules are met."""
        unmet = [rule for rule in self.ask if not self._first_binding([rule], path, folder)]
        others = [each for each in self.places.obeyed if below(fold(path), fold(each)) is None]
        return self._replace(ask=unmet, places=self.places._replace(obeyed=tuple(others)))

    def enters(self, folder: str) -> bool:
        """Whether anything below `folder` could be allowed outright."""
        if self.barrier(folder) or self._first_binding([*self.deny, *self.ask], folder, True):
            return False
        leading = [rule for rule in self.allow if self._leads_below(rule, folder)]
        narrowing = [rule for rule in self.within if self._leads_below(rule, folder)]
        if not leading or (self.within and not narrowing):
            return False
        rules = leading + narrowing
        return _unnamed_secret(folder, True, self._names(folder), rules, self.places) is None

    def barrier(self, path: str) -> str | None:
        """Why no rule can open `path`, if none can."""
        folded = fold(path)
        if below(folded, fold(self.places.state)) is not None:
            return "it is Remit's own state"
        if TEMP_PREFIX in folded and f"/{TEMP_PREFIX}" in fold("/" + "/".join(self._names(path))):
            return "it is in one of Remit's temp folders"
        if _PROCESS.match(path):
            return "it belongs to a running process"
        if self.writes and (
            not PROTECTED_NAMES.isdisjoint(map(fold, self._names(path)))
            or any(below(folded, fold(place)) is not None for place in self.places.protected)
        ):
            return "no agent may change the fleet's own files, Remit's code, .git or .claude"
        renamed = self.places.git and below(folded, fold(self.places.git)) is not None
        if renamed or ("/.git/" in folded + "/" and _is_gits_own([*map(fold, self._names(path))])):
            return "git's own folder holds credentials and hidden files' history; use git commands"
        return None

    def _names(self, path: str) -> list[str]:
        inside = below(path, self.places.workspace)
        return path.split("/") if inside is None else inside

    def base(self, pattern: patterns.Pattern) -> str:
        """The folder at which an allow rule is anchored."""
        if pattern.anchor == "workspace":
            return self.places.workspace
        return self.places.home if pattern.anchor == "home" else "/"

    def _grants(self, rule: PathRule, path: str, folder: bool) -> bool:
        pattern = patterns.parse(rule.scope or ".")
        names = below(path, self.base(pattern))
        return names is not None and pattern.covers(names, folder=folder)

    def _leads_below(self, rule: PathRule, folder: str) -> bool:
        pattern = patterns.parse(rule.scope or ".")
        names = below(folder, self.base(pattern))
        if names is None:
            return below(self.base(pattern), folder) is not None
        return pattern.reaches_below(names)

    def _first_binding(self, rules: Sequence[PathRule], path: str, folder: bool) -> str | None:
        for rule in rules:
            pattern = patterns.parse(rule.scope or "//")
            for names in self._readings(pattern, path):
                if pattern.covers(names, folder=folder, loosely=True):
                    return rule.text
        return None

    def _readings(self, pattern: patterns.Pattern, path: str) -> Iterator[list[str]]:
        """`path` as seen from each place where a deny or ask rule is anchored."""
        bases = [self.base(pattern)]
        if pattern.anchor == "workspace":
            bases += self.places.projects
            # A rule for any depth, such as `*.log`, binds outside the workspace too.
            if pattern.segments[:1] == ("**",) and below(path, bases[0]) is None:
                bases.append("/")
        for base in bases:
            if (names := below(fold(path), fold(base))) is not None:
                yield names


def _unnamed_secret(
    path: str, folder: bool, names: Sequence[str], rules: Sequence[PathRule], places: Places
) -> str | None:
    """The first of `names`, which are on `path`, that is a secret's and that no rule spells out."""
    moved = [m for m in places.moved if names and below(fold(path), fold(m)) is not None]
    if not moved and not any(map(secrets.may_be_secret, names)):
        return None
    scopes = [patterns.parse(rule.scope).segments for rule in rules if rule.scope]
    for name in filter(secrets.is_secret, secrets.telling_names(names, folder=folder)):
        if not any(secrets.spells(segment, name) for scope in scopes for segment in scope):
            return name
    for name in (place.rpartition("/")[2] for place in moved):
        if not any(fold(name) == fold(segment) for scope in scopes for segment in scope):
            return name
    for place in secrets.places_on(path, places.home):
        if not any(place in secrets.places_spelt(scope) for scope in scopes):
            return place
    return None


def _is_gits_own(names: list[str]) -> bool:
    """Whether the path lies in `.git`, other than HEAD and the refs, which may be read."""
    inside = names[names.index(GIT) + 1 :] if GIT in names else ["refs"]
    return inside not in (["head"], ["packed-refs"]) and inside[:1] != ["refs"]


def distinctive(paths: PathPolicy, marks: Sequence[str] = ()) -> Callable[[str], bool]:
    """A test for the names that can be judged otherwise than their neighbours in a folder.

    The names on the way to `marks` count as well.
    """
    places = paths.places
    fixed = (places.workspace, places.home, places.state, *places.protected, *places.projects)
    marks = (*marks, places.git or "/", *places.obeyed, *places.moved)
    names = PROTECTED_NAMES | {fold(name) for path in (*fixed, *marks) for name in path.split("/")}
    rules = (*paths.allow, *paths.within, *paths.ask, *paths.deny)
    endings = {last for rule in rules for last in patterns.parse(rule.scope or ".").segments[-1:]}
    # These match every name alike.
    endings -= {"*", "**"}

    def test(name: str) -> bool:
        if secrets.may_be_secret(name) or fold(name) in names or fold(name).startswith(TEMP_PREFIX):
            return True
        return any(patterns.fits(ending, name, loosely=True) for ending in endings)

    return test
