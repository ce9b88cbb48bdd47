"""The git folders of a stage. No sandboxed process sees a real `.git`: its settings can hold
credentials, and its objects hold every file that was ever committed, hidden or not."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from remit.core.repository import Repository, enclosing, is_worktree, locate
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.workspace.git.run import GitError
from remit.workspace.view.survey import Survey

_OWN = ("HEAD", "index", "logs/HEAD", "FETCH_HEAD", "MERGE_HEAD", "reftable")
_SHARED = ("config", "packed-refs", "shallow", "reftable", "logs/refs/stash", "info/exclude")
_building = threading.Lock()


class GitView(NamedTuple):
    """For each `.git` path of `folders`, a stand-in lies at `layer` + that path, and never changes.

    `placed` are the read-only stores that they refer to. `notes` say why a repository is missing.
    """

    layer: str | None = None
    folders: tuple[str, ...] = ()
    placed: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()


class _State(NamedTuple):
    repository: Repository
    tops: tuple[str, ...]
    stamp: tuple[tuple[int, int] | None, ...]


def git_view(survey: Survey, repositories: Sequence[str], folder: str) -> GitView:
    """Stand-ins, in `folder`, for `repositories` and for the one around the workspace.

    This blocks. It costs a few `stat` calls unless a real repository has changed.
    """
    found = _shown(survey, repositories)
    states = tuple(
        _State(each, (each.top, *_other_worktrees(each, found)), tuple(_stamp(each)))
        for each in found
    )
    if not states:
        return GitView()
    with _building:
        view = _view(survey.scopes.reading, states, folder)
        # `remit prune` may have removed a store.
        if not all(os.path.isdir(store) for store, _ in view.placed):
            _view.cache_clear()
            _stand_in.cache_clear()
            view = _view(survey.scopes.reading, states, folder)
    return view


def _shown(survey: Survey, repositories: Sequence[str]) -> list[Repository]:
    """History names every file of its folder, so a narrower scope gets it only on request."""
    reading, workspace = survey.scopes.reading, survey.places.workspace
    around = enclosing(workspace)
    homes = (workspace, *((around.own, around.shared) if around else ()))
    located = filter(None, map(locate, repositories))
    found = [each for each in located if _is_genuine(each, (each.top, *homes))]
    if around and around not in found:
        asked = f"{around.top}/.git" in survey.scopes.named or around.shared in survey.scopes.named
        if asked or reading.allows(workspace, folder=True):
            found.insert(0, around)
    return [each for each in found if not _is_denied(each, reading)]


def _is_genuine(repository: Repository, homes: Sequence[str]) -> bool:
    """A `.git` file from an archive could name any other repository of the host."""
    inside = (any(below(path, home) is not None for home in homes) for path in repository[1:])
    return all(inside) or is_worktree(repository)


def _is_denied(repository: Repository, reading: PathPolicy) -> bool:
    """A rule such as `Read(.git/**)` takes history away. No rule is needed to hide the folder."""
    path = os.path.join(repository.top, ".git/HEAD")
    return (
        reading._replace(allow=(), deny=(*reading.deny, *reading.ask)).judge(path).rule is not None
    )


def _other_worktrees(repository: Repository, found: Iterable[Repository]) -> list[str]:
    return [each.top for each in found if each != repository and each.shared == repository.shared]


def _stamp(repository: Repository) -> Iterator[tuple[int, int] | None]:
    paths = [f"{repository.own}/{name}" for name in _OWN]
    paths += [f"{repository.shared}/{name}" for name in _SHARED]
    for path in (*paths, *(folder for folder, _, _ in os.walk(f"{repository.shared}/refs"))):
        try:
            status = os.stat(path)
            yield status.st_ino, status.st_ctime_ns
        except OSError:
            yield None


@lru_cache(maxsize=32)
def _view(reading: PathPolicy, states: tuple[_State, ...], folder: str) -> GitView:
    from remit.workspace.git.stand_in import store_folder

    layer, folders, stores, notes = tempfile.mkdtemp(prefix="git-", dir=folder), [], [], []
    for state in states:
        top = state.repository.top
        try:
            built = _stand_in(reading, state, folder)
        except (GitError, OSError) as error:
            notes.append(f"commands get no history of {reading.places.shown(top)}: {error}")
            continue
        if built:
            folders.append(path := os.path.join(top, ".git"))
            shutil.copytree(built, layer + path)
            stores.append(f"{store_folder(state.repository, state.tops, reading)}/objects")
    placed = tuple((store, store) for store in stores)
    return GitView(layer if folders else None, tuple(folders), placed, tuple(notes))


@lru_cache(maxsize=256)
def _stand_in(reading: PathPolicy, state: _State, folder: str) -> str | None:
    from remit.workspace.git.stand_in import build

    target = tempfile.mkdtemp(prefix="git-", dir=folder)
    os.chmod(target, 0o755)
    return target if build(state.repository, state.tops, reading, target) else None
