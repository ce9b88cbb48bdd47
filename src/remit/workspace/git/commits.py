"""Saving an agent's commits and stashes, which would otherwise end with its stage.

They go into a bare repository from which the user can fetch. Only objects and the names of commits
are taken from the agent's git folder, so no setting or hook of the agent's is in it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.core.repository import locate as locate_repository
from remit.fs.nodes import Cursor, Mover, mover
from remit.workspace.git import settings
from remit.workspace.git.run import git
from remit.workspace.git.source import content_of, lines, put
from remit.workspace.stage.layers import Layer, listing, locate, names_in
from remit.workspace.stage.stage import kept_in, own_git

STASH = "stash-"
_LARGEST = 64 << 20
_OID = r"([0-9a-f]{64}|[0-9a-f]{40})"
_PACKED = re.compile(rf"^{_OID} refs/heads/(\S+)$", re.MULTILINE)
_LOGGED = re.compile(rf"^\w+ {_OID} ", re.MULTILINE)
_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx)")


class Saved(NamedTuple):
    """The repository `folder` has `branches` for the work tree at `top`. A stash is one of them."""

    top: str
    folder: str
    branches: list[str]


def save_commits(stage: str, target: str) -> list[Saved]:
    """Save below `target` what the user's repositories lack. This blocks."""
    if not (view := own_git(stage)):
        return []
    kept, given = kept_in(stage), Layer("/", str(view.layer), os.devnull)
    saved = []
    for number, folder in enumerate(view.folders):
        with mover() as moving:
            tips = dict(_tips(moving.source, (kept, given), folder))
            # This git folder is the one that Remit wrote, without the agent's changes.
            own = given.file(folder)
            known = _known([*map(str.encode, tips.values())], own, f"{own}/objects")
            new = {name: oid for name, oid in tips.items() if oid.encode() not in known}
            if new and (real := locate_repository(os.path.dirname(folder))):
                bare = f"{target}-{number}.git" if number else f"{target}.git"
                _copy_objects(moving, kept.file(f"{folder}/objects"), f"{bare}/objects")
                put(f"{bare}/objects/info/alternates", os.fsencode(f"{real.shared}/objects\n"))
                if shallow := content_of(given.file(f"{folder}/shallow")):
                    put(f"{bare}/shallow", shallow)
                formats = settings.formats(settings.own_settings(real), "objectformat")
                settings.write_settings(f"{bare}/config", [*formats, ("core.bare", "true")])
                _name(bare, new)
                saved.append(Saved(real.top, bare, sorted(new)))
    return saved


def unfetched(state: str, run: str) -> str | None:
    """A repository of the run's saved commits with one that the user's repository still lacks."""
    folder = os.path.realpath(f"{state}/commits/{run}")
    for bare in (f"{folder}/{name}" for name in sorted(names_in(folder))):
        tips = [line.partition(b" ")[0] for line in content_of(f"{bare}/packed-refs").splitlines()]
        real = os.fsdecode(content_of(f"{bare}/objects/info/alternates")).removesuffix("\n")
        if tips and not (os.path.isdir(real) and _known(tips, bare, real) >= set(tips)):
            return bare
    return None


def _known(commits: Sequence[bytes], folder: str, objects: str) -> set[bytes]:
    """Those of `commits` that `objects` has. `folder` is a git folder that Remit wrote."""
    asked = ("cat-file", "--batch-check=%(objectname)")
    found = git("/", *asked, given=lines(commits), GIT_DIR=folder, GIT_OBJECT_DIRECTORY=objects)
    return set(found.splitlines())


def _tips(cursor: Cursor, layers: Sequence[Layer], folder: str) -> Iterator[tuple[str, str]]:
    """Names and their commits. Of two with one name, the later holds."""

    def text(name: str) -> str:
        if place := locate(layers, f"{folder}/{name}"):
            with suppress(OSError), cursor.open(place) as file:
                return os.fsdecode(file.read(_LARGEST))
        return ""

    yield from ((name, oid) for oid, name in _PACKED.findall(text("packed-refs")))
    paths = ["refs/heads"]
    for path in paths:
        paths += (f"{path}/{name}" for name in listing(layers, f"{folder}/{path}", lambda _: {}))
        yield from _named(f"{text(path).strip()} {path}")
    yield from _named(f"{text('HEAD').strip()} refs/heads/detached")
    for number, oid in enumerate(reversed(_LOGGED.findall(text("logs/refs/stash")))):
        yield f"{STASH}{number}", oid


def _named(line: str) -> Iterator[tuple[str, str]]:
    if found := _PACKED.fullmatch(line):
        yield found[2], found[1]


def _copy_objects(moving: Mover, objects: str, to: str) -> None:
    os.makedirs(to, exist_ok=True)
    for part in names_in(objects):
        for name in (f"{part}/{name}" for name in names_in(f"{objects}/{part}")):
            if _OBJECT.fullmatch(name) and not os.path.islink(f"{objects}/{name}"):
                os.makedirs(f"{to}/{part}", exist_ok=True)
                moving.target.remove(f"{to}/{name}")
                moving.copy(f"{objects}/{name}", f"{to}/{name}", bits=0o444)


def _name(bare: str, branches: dict[str, str]) -> None:
    os.makedirs(f"{bare}/refs", exist_ok=True)
    refs = (os.fsencode(f"{oid} refs/heads/{name}") for name, oid in sorted(branches.items()))
    put(f"{bare}/packed-refs", lines(refs))
    put(f"{bare}/HEAD", os.fsencode(f"ref: refs/heads/{min(branches)}\n"))
