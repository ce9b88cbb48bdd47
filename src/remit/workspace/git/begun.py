"""Repositories that a command began, as with `git init` or `git clone`.

Each is read as a change to the stand-in of an empty repository, and so judged as any other.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence

from remit.core.repository import Repository
from remit.fs.ignores import Ignores
from remit.policy.changes import Judge
from remit.policy.decision import Policy
from remit.policy.git import repository_decision
from remit.policy.paths import GIT, PathPolicy
from remit.policy.verdicts import Verdict
from remit.workspace.git import settings
from remit.workspace.git.carried import TEMPLATE, Carrier
from remit.workspace.git.run import GitError
from remit.workspace.git.settings import Settings
from remit.workspace.git.sorting import Sorter
from remit.workspace.git.source import content_of, put
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import HEAD, State
from remit.workspace.stage.view import Difference
from remit.workspace.view.scopes import Scopes

_INSTEAD = "; in $TMPDIR, it lasts until your task ends"
_UNSUPPORTED = {
    r"objects/info/alternates": "it borrows the objects of another",
    r"reftable/.*": "it keeps its refs in a reftable",
    r"info/sparse-checkout": "it is a sparse checkout",
}
# What `git init` sets by itself. Remit's own `git init` sets these anew.
_INITIAL = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase"
    r"|precomposeunicode)|extensions\.objectformat"
)


def begun_in(
    kept: Sequence[Difference], policy: Policy, judge: Judge, ignores: Ignores
) -> list[str]:
    """The new git folders that are to land. One stays on the stage only if its files do."""
    decision = repository_decision(policy)
    if decision.verdict is Verdict.DENY and not decision.rule:
        return []
    found = []
    for path, source, seen, mode, *_ in kept:
        top, name = os.path.split(folder := path.removesuffix(f"/{HEAD}"))
        if name != GIT or seen or not source or stat.S_ISDIR(mode):
            continue
        is_diverted = not judge.may_fill(top) and ignores.outermost(top, folder=True)
        if judge.never_leaves(top) or is_diverted:
            continue
        if folder != path or stat.S_ISLNK(mode) or content_of(source, 7) == b"gitdir:":
            found.append(folder)
    return found


def blank(
    own: str,
    left: Mapping[str, str | None],
    folder: str,
    scopes: Scopes,
    judge: Judge,
) -> tuple[StandIn, Mapping[str, str | None]]:
    """An empty stand-in in `folder` for the new git folder `own`, and the files that differ in it.

    Raises GitError if such a repository cannot land.
    """
    top, reading, places = os.path.dirname(own), scopes.reading, scopes.reading.places
    effective = settings.for_new_repository(top, places.home)
    template = Carrier(None, reading, scopes.writing, folder).template(effective)
    inherited = settings.in_file(f"{template}/config") if template else {}
    users = {key: value for key, value, _ in effective} | inherited
    made = settings.in_file(left.get("config") or "")
    if why := next(_objections(top, left, made, users, reading, judge), None):
        raise GitError(f"git: the new repository {places.shown(own)} cannot land: {why}{_INSTEAD}")
    initial = {key: value for key, value in made.items() if _INITIAL.fullmatch(key)}
    for name in ("refs", "objects"):
        os.makedirs(f"{folder}/{name}")
    put(f"{folder}/{HEAD}", b"ref: refs/heads/main\n")
    settings.write_settings(f"{folder}/config", initial.items())
    if shallow := content_of(left.get("shallow") or ""):
        put(f"{folder}/shallow", shallow)
    is_sha256 = made.get("extensions.objectformat") == "sha256"
    storage = settings.storage({"extensions.objectformat": "sha256"} if is_sha256 else {})
    sorter = Sorter(reading, [top], lambda _: b"")
    users.pop("lfs.storage", None)
    stand_in = StandIn(
        Repository(top, own, own),
        folder,
        f"{folder}/objects",
        State({}, {}, {}, {}),
        set(),
        storage | {TEMPLATE: template},
        users,
        lambda name: os.path.lexists(f"{top}/{name}") and not sorter.is_visible(name),
        (),
        (),
    )
    return stand_in, {n: place for n, place in left.items() if not _is_template(n, place, template)}


def _objections(
    top: str,
    left: Mapping[str, str | None],
    made: Settings,
    users: Settings,
    reading: PathPolicy,
    judge: Judge,
) -> Iterator[str]:
    if not left.get(HEAD) or "core.worktree" in made or settings.is_on(made.get("core.bare")):
        yield "its git folder and its files do not lie together"
    if reading.places.copy:
        yield "this is a private copy"
    if not judge.may_fill(top):
        yield "you may not write in that folder"
    if not users.get("core.hookspath", "/").startswith(("/", "~")):
        yield "the user's core.hooksPath would make hooks of its files"
    for pattern, why in _UNSUPPORTED.items():
        if any(re.fullmatch(pattern, name) for name in left):
            yield why
    if not re.fullmatch(rb"([0-9a-f]{40,64}\n)*", content_of(left.get("shallow") or "")):
        yield "its list of shallow commits is damaged"


def _is_template(name: str, place: str | None, template: str) -> bool:
    """The repository gets these from a template, or they do nothing. So nobody is told of them."""
    if template and name.startswith(("hooks/", "info/")):
        return content_of(place or "") == content_of(os.path.realpath(f"{template}/{name}"))
    if name == "info/exclude":
        return all(line.startswith(b"#") for line in content_of(place or "").splitlines())
    return name == "description" or (name.startswith("hooks/") and name.endswith(".sample"))
