"""A command's deletion of a whole repository, as by `rm -rf build` with a clone in that folder."""

import os
from collections.abc import Collection, Mapping, Sequence

from remit.core.repository import worktrees
from remit.policy.paths import GIT, Places
from remit.policy.patterns import below
from remit.workspace.git.change import Entries, GitChange
from remit.workspace.git.run import GitError
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import PASSING, State


def deletion(
    given: StandIn, left: Mapping[str, str | None], folder: str, places: Places
) -> GitChange:
    """Raises GitError unless all of it is gone, and nothing else depends on it."""
    top, own, shared = repository = given.repository
    is_whole = "config" in left and not any(left.values())
    stands_alone = own == shared == f"{top}/{GIT}" and not worktrees(repository)
    if not (is_whole and stands_alone and below(top, places.workspace)) or places.copy:
        raise GitError("this repository cannot be moved or deleted here; ask the user to do that")
    before = State(given.state.refs, {}, {}, {})
    return GitChange(
        folder,
        os.urandom(8).hex(),
        repository,
        given.storage,
        before,
        before._replace(refs=dict.fromkeys(before.refs)),
        Entries("", "", "", ""),
        given.lfs,
        [f"deleted the repository {places.shown(own)}"],
        is_deletion=True,
    )


def is_all_own(change: GitChange, earlier: Sequence[GitChange]) -> bool:
    """Whether the changes `earlier` began the repository, and nobody else has moved a ref."""
    made, is_own = dict[str, str | None](), False
    for each in (*(c for c in earlier if c.repository == change.repository), change):
        found = (made.get(n) == value for n, value in each.before.refs.items() if n not in PASSING)
        is_own = each.is_new if each.begins else is_own and all(found)
        made |= each.after.refs
    return is_own


def emptied(folders: Collection[str], gone: Collection[str]) -> list[str]:
    """Those of `folders` that hold nothing once the paths `gone` are, from the inside out."""
    found: list[str] = []
    for folder in sorted(folders, reverse=True):
        paths = (f"{folder}/{name}" for name in os.listdir(folder))
        if all(path in gone or path in found for path in paths):
            found.append(folder)
    return found
