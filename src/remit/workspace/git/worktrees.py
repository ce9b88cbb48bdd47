"""Several worktrees of one repository in the workspace.

Each has a stand-in of its own. So while a command runs, git in one of them does not see the
branches, tags and stashes that the command has changed in another.
"""

from collections.abc import Iterable, Sequence

from remit.core.repository import Repository
from remit.policy.paths import Places
from remit.workspace.git.change import GitChange
from remit.workspace.git.run import GitError


def unseen_elsewhere(
    changes: Sequence[GitChange], repositories: Iterable[Repository], places: Places
) -> list[str]:
    """Notes for the model, since its command may have read the older refs in another worktree.

    Raises GitError if it changed git there too, which it may have done from those older refs.
    """
    notes, shown = [], list(repositories)
    for change in filter(_moves_shared_refs, changes):
        own, here = change.repository, places.shown(change.repository.top)
        others = [each for each in shown if each != own and each.shared == own.shared]
        if used := [each.repository for each in changes if each.repository in others]:
            raise GitError(
                f"git: it changed two worktrees, '{here}' and '{places.shown(used[0].top)}', and "
                "one sees the other's commits only from the next command on; use a command for each"
            )
        if others:
            notes.append(
                f"git in other worktrees sees this change in '{here}' only from the next command on"
            )
    return notes


def _moves_shared_refs(change: GitChange) -> bool:
    before, after = change.before.refs, change.after.refs
    return any(name.startswith("refs/") and value != before[name] for name, value in after.items())
