"""What a grant opens to commands, before any folder is looked at."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from remit.fs.links import normal, route
from remit.policy import patterns
from remit.policy.builtins import BASH, GREP, READ
from remit.policy.decision import Policy
from remit.policy.paths import PathPolicy, PathRule
from remit.policy.patterns import below, fold, is_literal
from remit.sandbox import system
from remit.sandbox.errors import SandboxError
from remit.workspace.view.toolchains.installed import plantable, users_toolchain
from remit.workspace.view.toolchains.project import project_software
from remit.workspace.view.toolchains.stores import is_agents, pnpm_store

KERNEL = ("/proc", "/sys", "/dev")


class Scopes(NamedTuple):
    """`programs` are folders of software, which may be read without a rule.

    `named` are the paths that the `sandbox` key or a tool adds; `reading` allows them too.
    """

    reading: PathPolicy
    writing: PathPolicy
    programs: tuple[str, ...]
    named: tuple[str, ...]
    scratch: tuple[str, ...]


def scopes_of(policy: Policy, extra_read: Sequence[str] = (), *, python: bool = False) -> Scopes:
    """With `python`, the packages of Remit's own interpreter are visible too."""
    grant = policy.grant.sandbox
    named = [*resolved([*grant.read, *grant.path], policy), *map(os.path.realpath, extra_read)]
    programs = [*system.system_paths(), *(system.package_folders() if python else ())]
    reading = command_reading(policy)
    programs += users_toolchain(policy.writable).software
    programs += project_software(reading, policy.writable)
    # A path must be found as it was written. A link opens nothing of what it leads to.
    links = (link for path in (*grant.read, *grant.path) for link in _route(path, policy)[:-1])
    programs += (link for link in links if not _may_be_planted(link, policy))
    for path in named:
        programs += system.virtualenv_paths(path, partial(plantable, policy.writable))
    scratch = resolved(grant.scratch, policy)
    # pnpm must find its store at the usual path, where it gets one of its own.
    store = pnpm_store(policy) if policy.grant.holds(BASH) else None
    if store and not is_agents(policy, store):
        scratch.append(os.path.realpath(store))
    added = (PathRule("sandbox", patterns.scope_of(path)) for path in named)
    return Scopes(
        reading._replace(allow=(*reading.allow, *added)),
        policy.writable,
        tuple(dict.fromkeys(programs)),
        tuple(named),
        tuple(system.outermost(scratch)),
    )


def command_reading(policy: Policy) -> PathPolicy:
    """What the rules let a process read. Without Read, Grep or Bash, that is nothing."""
    holds = policy.grant.holds
    reading = policy.paths(BASH if holds(BASH) or holds(READ) else GREP)
    closed = any(rule.scope is None for rule in (*reading.ask, *reading.deny))
    if closed or not any(map(holds, (BASH, READ, GREP))):
        reading = reading._replace(allow=())
    ask, deny = (tuple(r for r in rules if r.scope) for rules in (reading.ask, reading.deny))
    return reading._replace(ask=ask, deny=deny)


def resolved(paths: Iterable[str], policy: Policy) -> list[str]:
    """Where the paths of a `sandbox` key lie."""
    return [_resolved(written, policy) for written in paths]


def _route(written: str, policy: Policy) -> list[str]:
    places = policy.places
    path = places.home + written[1:] if written.split("/")[0] == "~" else written
    return route(normal(os.path.join(places.workspace, path)))


def _may_be_planted(link: str, policy: Policy) -> bool:
    return bool(below(link, policy.places.workspace)) or policy.writable.allows(link)


def _resolved(written: str, policy: Policy) -> str:
    *links, real = _route(written, policy)
    # A link that may be an agent's work can lead only to what the rules show anyway.
    if any(_may_be_planted(link, policy) for link in links):
        folder = os.path.isdir(real)
        if not command_reading(policy).allows(real, folder=folder):
            raise SandboxError(
                f"sandbox: '{written}' is a link to a place that the rules do not open; "
                f"if you mean {real}, write that instead"
            )
    return real


def top_of(paths: PathPolicy, rule: PathRule) -> str:
    """The deepest path that holds all that an allow rule can match."""
    pattern = patterns.parse(rule.scope or ".")
    if pattern.anchor == "workspace":
        return paths.places.workspace
    return os.path.join(paths.base(pattern), *pattern.stem)


def floats(rule: PathRule) -> bool:
    """Whether a rule binds at any depth, as `*.log` does."""
    pattern = patterns.parse(rule.scope or "//")
    return pattern.anchor == "workspace" and pattern.segments[:1] == ("**",)


def binds_below(paths: PathPolicy, rule: PathRule, folder: str) -> bool:
    """Whether a deny or ask rule could match something below `folder`, existing or not."""
    pattern = patterns.parse(rule.scope or "//")
    projects = paths.places.projects if pattern.anchor == "workspace" else ()
    for base in map(fold, (paths.base(pattern), *projects)):
        names = below(fold(folder), base)
        if below(base, fold(folder)) or (
            names is not None and pattern.reaches_below(names, loosely=True)
        ):
            return True
    return floats(rule)


def areas_of(scopes: Scopes) -> tuple[str, ...]:
    """The folders that go on the stage: the workspace, and those outside it that may change.

    None of them holds another.
    """
    writing = scopes.writing
    tops = [os.path.dirname(path) if os.path.isfile(path) else path for path in scopes.scratch]
    for rule in writing.allow:
        top, pattern = top_of(writing, rule), patterns.parse(rule.scope or ".")
        names_a_file = all(map(is_literal, pattern.segments)) and not pattern.folders_only
        tops.append(os.path.dirname(top) if names_a_file and not os.path.isdir(top) else top)
    found = [area for top in tops for area in _mountable(_existing(top, scopes))]
    return tuple(system.outermost([writing.places.workspace, *found]))


def _existing(top: str, scopes: Scopes) -> str:
    """A folder that does not exist can be mounted only where nothing else is to be seen."""
    folder = top
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    inside = below(top, scopes.reading.places.workspace) is not None
    return folder if inside or scopes.reading.allows(folder, folder=True) else top


def _mountable(top: str) -> Iterator[str]:
    if top == "/":
        fixed = {path.split("/")[1] for path in (*KERNEL, *system.system_paths())}
        folders = (f"/{name}" for name in os.listdir("/") if name not in fixed)
        yield from (path for path in folders if os.path.isdir(path) and not os.path.islink(path))
    elif os.path.realpath(top) == top and top not in KERNEL:
        yield top


def ways_to(paths: Iterable[str]) -> dict[str, set[str]]:
    """For each folder above one of `paths`, the names that lead on."""
    ways: dict[str, set[str]] = {}
    for path in paths:
        is_known = path == "/"
        while not is_known:
            path, _, name = path.rpartition("/")
            is_known = not path or path in ways
            ways.setdefault(path or "/", set()).add(name)
    return ways
