"""Several worktrees of one repository, among the folders that a command sees.

Each has a stand-in, and a change of its own. For the command they are joined as git joins them:
the first holds the refs and objects, and each other one has a folder in its `worktrees`. What the
command leaves there is then divided among them again.
"""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from remit.policy.paths import GIT
from remit.workspace.git.run import GitError, lines
from remit.workspace.git.settings import as_file, in_file
from remit.workspace.git.source import content_of, put
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import HEAD, REBASED, SYMBOLIC, is_shared

_Files = Mapping[str, str | None]
_COMMON = ("objects/", "lfs/", "packed-refs", "config", "shallow")
_WITHHELD = re.compile(rb".* filter=withheld\n")
_PER_WORKTREE = as_file([("extensions.worktreeconfig", "true")])


class Link(NamedTuple):
    """A worktree's HEAD and index lie in the folder `own`, inside the git folder `first`."""

    first: str
    own: str


def links(stand_ins: Mapping[str, StandIn]) -> dict[str, Link]:
    """By git folder, each worktree that is not the first of its repository."""
    firsts, found = dict[str, str](), {}
    for path, each in stand_ins.items():
        _, own, shared = each.repository
        if not each.repository.is_bare and (first := firsts.setdefault(shared, path)) != path:
            name = "main-worktree" if own == shared else os.path.basename(own)
            found[path] = Link(first, f"{first}/worktrees/{name}")
    return found


def join(layer: str, stand_ins: Mapping[str, StandIn]) -> None:
    """Link the copies of `stand_ins`, each of which lies at `layer` + its path."""
    for path, (first, own) in links(stand_ins).items():
        way = os.path.relpath(own, os.path.dirname(path))
        os.renames(layer + path, folder := layer + own)
        put(layer + path, lines([f"gitdir: {way}"]))
        put(f"{folder}/gitdir", lines([path]))
        put(f"{folder}/commondir", b"../..\n")
        shutil.rmtree(f"{folder}/logs/refs", ignore_errors=True)
        borrowed = os.path.relpath(f"{own}/objects", f"{first}/objects")
        _append(f"{layer}{first}/objects/info/alternates", lines([borrowed]))
        # Git reads only the first one's file of attributes.
        if withheld := _WITHHELD.findall(content_of(f"{folder}/info/attributes")):
            _append(f"{layer}{first}/info/attributes", b"".join([b"\n", *withheld]))
        common = in_file(f"{stand_ins[first].folder}/config")
        settings = {"core.sparsecheckout": "false"} | {
            key: way + value.removeprefix(GIT) if value.startswith(f"{GIT}/") else value
            for key, value in in_file(f"{folder}/config").items()
        }
        differing = (each for each in settings.items() if common.get(each[0]) != each[1])
        put(f"{folder}/config.worktree", as_file(differing))
        _append(f"{layer}{first}/config", _PER_WORKTREE)


def _append(file: str, text: bytes) -> None:
    """A link is left alone, since it leads to a file of the user's."""
    if not os.path.islink(file):
        put(f"{file}.new", content_of(file) + text)
        os.replace(f"{file}.new", file)


def divided(
    stand_ins: Mapping[str, StandIn], left: Mapping[str, _Files], scratch: str
) -> dict[str, tuple[StandIn, _Files]]:
    """For each stand-in that the command changed, the files that would differ if it stood alone."""
    found = {path: (stand_ins[path], files) for path, files in left.items()}
    linked = links(stand_ins)
    for number, first in enumerate(dict.fromkeys(each.first for each in linked.values())):
        others = {path: each.own for path, each in linked.items() if each.first == first}
        files = dict(left.get(first, {}))
        own = {path: _taken_out(files, os.path.relpath(to, first)) for path, to in others.items()}
        if any(path in left or own[path].keys() & {"gitdir", "commondir"} for path in others):
            raise GitError("git: a worktree cannot be moved or removed here; ask the user to do it")
        if first not in left:
            continue
        if settings := files.get("config"):
            files["config"] = plain = f"{scratch}/joined-{number}"
            put(plain, content_of(settings).replace(_PER_WORKTREE, b""))
        common = {name: files.pop(name) for name in [*files] if _is_common(name)}
        found |= _shares(stand_ins, {first: files, **own}, common)
    return {path: each for path, each in found.items() if each[1]}


def _taken_out(files: dict[str, str | None], folder: str) -> _Files:
    names = [name for name in files if name.startswith(f"{folder}/")]
    return {name.removeprefix(f"{folder}/"): files.pop(name) for name in names}


def _is_common(name: str) -> bool:
    return name.startswith(_COMMON) or is_shared(name.removeprefix("logs/"))


def _shares(
    stand_ins: Mapping[str, StandIn], own: Mapping[str, _Files], common: _Files
) -> dict[str, tuple[StandIn, _Files]]:
    """A branch goes with the worktree that has it checked out, and all other refs with the one in
    which the command seems to have worked. That decides only where their paths are judged."""
    first, *others = given = [stand_ins[path] for path in own]
    if any(each.state.shared().refs != first.state.shared().refs for each in others):
        raise GitError("git: someone else changed a ref just as the command began; run it again")
    branches = {path: _branches(stand_ins[path], files) for path, files in own.items()}
    # Even `git status` writes the index.
    busiest = max(own, key=lambda path: (bool(own[path].keys() - {"index"}), bool(own[path])))
    taken, found = set[str]().union(*branches.values()), dict[str, tuple[StandIn, _Files]]()
    for at, (path, files) in enumerate(own.items()):

        def answers_for(name: str, path: str = path) -> bool:
            is_free = path == busiest and name not in taken
            return not is_shared(name) or name in branches[path] or is_free

        # The settings that the command changed were the first one's.
        shared = {name: place for name, place in common.items() if not at or name != "config"}
        is_used = files or path == busiest or not at or _may_have_moved(branches[path], common)
        beside = [each for each in given if each is not given[at]]
        stand_in = replace(given[at], answers_for=answers_for, beside=beside)
        found[path] = stand_in, {**shared, **files} if is_used else {}
    return found


def _branches(given: StandIn, files: _Files) -> set[str]:
    """Those that it had checked out, or was rebasing, before the command or after it."""
    before = (given.state.refs.get(HEAD), given.state.progress.get(REBASED))
    after = (os.fsdecode(content_of(files.get(name) or "", 4096)) for name in (HEAD, REBASED))
    return {text.strip().removeprefix(SYMBOLIC) for text in (*before, *after) if text}


def _may_have_moved(branches: set[str], common: _Files) -> bool:
    return "packed-refs" in common or not branches.isdisjoint(common)
