"""Making a repository that a command began, and taking one away.

It is made and filled aside, and comes and goes by one rename.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import glob

from remit.core.repository import Repository
from remit.fs.folders import remove_tree
from remit.policy.paths import GIT
from remit.workspace.git.carried import TEMPLATE
from remit.workspace.git.change import GitChange
from remit.workspace.git.run import GitError, git
from remit.workspace.git.settings import in_file
from remit.workspace.git.source import content_of, put
from remit.workspace.git.state import PASSING, State


def obstacle(change: GitChange) -> str | None:
    top, own, _ = change.repository
    if os.path.lexists(own):
        return f"{top} has a repository already"
    return None if os.path.realpath(top) == top else f"{top} lies behind a link"


def begin(change: GitChange, land: Callable[[GitChange], None]) -> None:
    """`land` fills the new repository."""
    if why := obstacle(change):
        raise GitError(f"git: {why}")
    own = f"{_aside(change)}/{GIT}"
    if change.restores:
        shutil.copytree(change.restores, own, symlinks=True)
    else:
        _initialise(change, own)
        aside = Repository(change.repository.top, own, own)
        land(change._replace(repository=aside, lfs=f"{own}/lfs/objects"))
    put(_identity(change), b"%d" % os.stat(own).st_ino)
    os.rename(own, change.repository.own)
    os.rmdir(_aside(change))


def _initialise(change: GitChange, own: str) -> None:
    hashes = change.storage.get("extensions.objectformat", "sha1")
    template = f"--template={change.storage.get(TEMPLATE, '')}"
    git("/", "init", "-q", template, f"--object-format={hashes}", _aside(change))
    for name in ("logs", "hooks", "info"):
        os.makedirs(f"{own}/{name}", exist_ok=True)
    if shallow := content_of(change.shallow):
        put(f"{own}/shallow", shallow)


def addition(change: GitChange, present: State, indexed: Iterable[str]) -> str | None:
    """What someone has added to a repository, and would lose if `change` took it away."""
    own, known = change.repository.own, change.before
    if change.is_deletion:
        return min(
            {n for n, v in present.refs.items() if v} - {*known.refs, *PASSING}, default=None
        )
    template = change.storage.get(TEMPLATE) or os.devnull
    known = known._replace(upstreams=in_file(f"{template}/config") | dict(known.upstreams))
    settings = {
        key: value
        for key, value in (in_file(f"{own}/config") | dict(present.upstreams)).items()
        if not key.startswith(("core.", "extensions.", "lfs."))
    }
    index = dict.fromkeys(indexed, "present") | dict(present.indexed)
    for now, was in zip((present.refs, index, present.progress, settings), known, strict=True):
        for name, value in now.items():
            if value and not was.get(name) and name not in PASSING:
                return name
    files = (glob(f"{name}/*", root_dir=own) for name in ("hooks", "info", "worktrees", "modules"))
    names = (name for each in files for name in each if name != "info/refs")
    return next((name for name in names if not _is_alike(own, template, name)), None)


def _is_alike(own: str, template: str, name: str) -> bool:
    first, second = (os.path.realpath(f"{folder}/{name}") for folder in (own, template))
    return os.path.isfile(second) and content_of(first) == content_of(second)


def end(change: GitChange) -> None:
    """A copy stays with the change, so that this can be taken back.

    It is made once the repository lies aside, where nobody can commit to it meanwhile.
    """
    remove_tree(change.removed)
    shutil.copytree(_put_aside(change), unfinished := f"{change.removed}.new", symlinks=True)
    os.rename(unfinished, change.removed)
    remove_tree(_aside(change))
    for folder in change.emptied:
        with suppress(OSError):
            os.rmdir(folder)


def take_back_beginning(change: GitChange, is_untouched: Callable[[], bool]) -> bool:
    """False if someone has built on the repository since."""
    remove_tree(_aside(change))
    with suppress(FileNotFoundError):
        if content_of(_identity(change)) == b"%d" % os.stat(change.repository.own).st_ino:
            if not is_untouched():
                return False
            _put_aside(change)
            remove_tree(_aside(change))
    return True


def take_back_end(change: GitChange) -> bool:
    """False if someone has made another repository in its place."""
    own, aside = change.repository.own, f"{_aside(change)}/{GIT}"
    if os.path.isdir(change.removed):
        remove_tree(_aside(change))
        if not os.path.lexists(own):
            shutil.copytree(change.removed, aside, symlinks=True)
    if os.path.isdir(aside):
        if os.path.lexists(own):
            return False
        os.rename(aside, own)
    remove_tree(_aside(change))
    return True


def _put_aside(change: GitChange) -> str:
    os.mkdir(_aside(change))
    os.rename(change.repository.own, aside := f"{_aside(change)}/{GIT}")
    return aside


def _aside(change: GitChange) -> str:
    """The git folder lies in here under the name `.git`, so that no command sees it."""
    return f"{change.repository.top}/.remit-{change.id}"


def _identity(change: GitChange) -> str:
    """This file tells the folder that Remit made from one that someone else has made there."""
    return f"{change.folder}/made"
