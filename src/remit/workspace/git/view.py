"""The git folders of a stage. No sandboxed process sees a real `.git`: its settings can hold
credentials, and its objects hold every file that was ever committed, hidden or not."""

import os
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from remit.core.repository import Repository, enclosing, is_worktree, locate
from remit.fs.folders import remove_tree
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.workspace.git.bare import sound_bare
from remit.workspace.git.run import GitError
from remit.workspace.stage.view import Difference
from remit.workspace.view.survey import Survey

if TYPE_CHECKING:
    from remit.workspace.git.stand_in import StandIn, StandInRequest

_OWN = (
    *("HEAD", "index", "logs/HEAD", "reftable", "info/sparse-checkout", "FETCH_HEAD", "ORIG_HEAD"),
    *("MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "sequencer"),
    *("rebase-merge", "rebase-merge/git-rebase-todo", "rebase-apply"),
)
_SHARED = ("config", "packed-refs", "shallow", "reftable", "logs/refs/stash", "lfs/objects")
_MOST_REMEMBERED = 256
# By stand-in and name, where a command left each file that differs, or None if it left none.
Left = Mapping[str, Mapping[str, str | None]]
_Stamp = tuple[tuple[int, int] | None, ...]
_building = threading.Lock()
_built: "dict[tuple[StandInRequest, str], tuple[_Stamp, _Stamp, StandIn | None]]" = {}


class GitView(NamedTuple):
    """For each git folder in `stand_ins`, that lies at `layer` + its path, and never changes.

    `notes` say why a repository is missing.
    """

    layer: str | None = None
    stand_ins: "Mapping[str, StandIn]" = MappingProxyType({})
    notes: tuple[str, ...] = ()

    @property
    def folders(self) -> tuple[str, ...]:
        return tuple(self.stand_ins)

    @property
    def placed(self) -> tuple[tuple[str, str], ...]:
        """The read-only folders of objects that the stand-ins refer to."""
        stores = (each.store for each in self.stand_ins.values())
        found = (p for store in stores for p in (store, f"{os.path.dirname(store)}/lfs"))
        return tuple((path, path) for path in found if os.path.isdir(path))


class GitOutcome(NamedTuple):
    """`landing` and `kept` are the folders of changes, the latter for this delegation alone.

    `waits` gives the reasons for which all must be approved, and the person is then shown `heading`
    and `patch`. `notes` are for the model, and `warnings` for the user. The folders `emptied` go
    with deleted repositories.
    """

    landing: list[str]
    kept: list[str]
    waits: list[str]
    notes: list[str]
    heading: str = ""
    patch: str = ""
    emptied: Sequence[str] = ()
    warnings: Sequence[str] = ()


def git_view(
    survey: Survey,
    repositories: Sequence[str],
    folder: str,
    copied: Sequence[str] = (),
    kept: Sequence[str] = (),
) -> GitView:
    """Stand-ins, in `folder`, for `repositories` and for the one around the workspace.

    `copied` and `kept` are the folders of changes that have not landed, on a copy and on the
    stage. This blocks. It costs a few `stat` calls unless a repository has changed.
    """
    if not (found := _shown(survey, repositories)):
        return GitView()
    from remit.workspace.git.stand_in import StandInRequest

    reading, writing = survey.scopes.reading, survey.scopes.writing
    stand_ins, notes = {}, []
    with _building:
        for each in found:
            tops = (each.top, *_other_worktrees(each, found))
            request = StandInRequest(each, tops, reading, writing, tuple(copied), tuple(kept))
            try:
                if built := _stand_in(request, folder):
                    stand_ins[each.top if each.is_bare else os.path.join(each.top, ".git")] = built
            except (GitError, OSError) as error:
                notes.append(
                    f"commands get no history of {reading.places.shown(each.top)}: {error}"
                )
        if not stand_ins:
            return GitView(notes=tuple(notes))
        layered = _layered(tuple(stand_ins.items()), folder)
    return GitView(layered.layer, layered, tuple(notes))


def split_off(
    folders: Iterable[str], differences: Iterable[Difference]
) -> tuple[list[Difference], Left]:
    """The differences outside the stand-ins, and for each stand-in the files that differ in it."""
    others, left = [], dict[str, dict[str, str | None]]()
    starts = tuple(f"{folder}/" for folder in folders)
    for each in differences:
        if not f"{each.path}/".startswith(starts):
            others.append(each)
            continue
        start = max(filter(f"{each.path}/".startswith, starts), key=len)
        if not stat.S_ISDIR(each.mode):
            place = each.source if stat.S_ISREG(each.mode) else None
            left.setdefault(start[:-1], {})[each.path[len(start) :]] = place
    return others, left


def _shown(survey: Survey, repositories: Sequence[str]) -> list[Repository]:
    """History names every file of its folder, so a narrower scope gets it only on request."""
    reading, workspace = survey.scopes.reading, survey.places.workspace
    around = enclosing(workspace)
    homes = (workspace, *((around.own, around.shared) if around else ()))
    located = filter(None, (locate(each) or sound_bare(each) for each in repositories))
    found = [each for each in located if _is_genuine(each, (each.top, *homes))]
    if around and around not in found:
        asked = f"{around.top}/.git" in survey.scopes.named or around.shared in survey.scopes.named
        if asked or reading.allows(workspace, folder=True):
            found.insert(0, around)
    # Of a repository's worktrees, the first holds the refs: the workspace's own, or the main one.
    found.sort(key=lambda each: (below(workspace, each.top) is None, each.own != each.shared))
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


def _stand_in(request: "StandInRequest", folder: str) -> "StandIn | None":
    from remit.workspace.git.stand_in import build

    own, shared = request.repository[1:]
    paths = [*(f"{own}/{name}" for name in _OWN), *(f"{shared}/{name}" for name in _SHARED)]
    paths += (*request.copied, *request.kept)
    stamp = _stamp([*paths, *(each for each, _, _ in os.walk(f"{shared}/refs"))])
    key = request._replace(copied=(), kept=()), folder
    was, watched, built = _built.get(key, (None, (), None))
    # `remit prune` may have removed the store.
    is_stale = built and (_stamp(built.watched) != watched or not os.path.isdir(built.store))
    if was != stamp or is_stale:
        os.chmod(target := tempfile.mkdtemp(prefix="git-", dir=folder), 0o755)
        if built := build(request, target):
            weakref.finalize(built, remove_tree, target).atexit = False
        if len(_built) >= _MOST_REMEMBERED:
            del _built[next(iter(_built))]
        _built[key] = stamp, _stamp(built.watched if built else ()), built
    return built


def _stamp(paths: Iterable[str]) -> _Stamp:
    def of(path: str) -> tuple[int, int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    return tuple(map(of, paths))


class _StandIns(dict[str, "StandIn"]):
    """Their copies lie in the folder `layer`, which is removed when no view has these any more."""

    layer: str


@lru_cache(maxsize=8)
def _layered(stand_ins: "tuple[tuple[str, StandIn], ...]", folder: str) -> _StandIns:
    from remit.workspace.git.worktrees import join

    layered = _StandIns(stand_ins)
    layered.layer = tempfile.mkdtemp(prefix="git-", dir=folder)
    weakref.finalize(layered, remove_tree, layered.layer).atexit = False
    for path, built in stand_ins:
        shutil.copytree(built.folder, layered.layer + path, symlinks=True, dirs_exist_ok=True)
    join(layered.layer, layered)
    return layered
