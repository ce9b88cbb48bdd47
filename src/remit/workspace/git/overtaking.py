"""What a private copy shows once the user has committed, or switched branches, beside it.

The copy's first change to git fixes its HEAD. Its other files and index entries are still the
user's, as they are now. So what the user checks out later looks, on the copy, like staged work.
Before that, HEAD follows the user's, but a file that the copy has changed does not. So what the
user commits to such a file looks undone. Either would slip into the copy's next commit.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.policy.patterns import below
from remit.workspace.git.change import GitChange
from remit.workspace.git.run import GitError
from remit.workspace.git.source import Content, Source, content_of, put
from remit.workspace.git.state import BRANCHES, HEAD, USERS, State
from remit.workspace.stage.layers import Layer

_MOST_NAMED = 8


class Overtaken(NamedTuple):
    """`base` is the user's commit when the copy's HEAD was fixed, or now if it has not been. Their
    later content of `paths` shows on the copy, and its HEAD lacks that content.

    `tip` is their commit now, or nothing if the copy's HEAD has caught up with that. If they have
    stayed on their branch, the command `catching_up` puts the copy's commits on top of it.
    `taken` has `base`, and each commit of theirs with which the copy has ever caught up.
    """

    base: str = ""
    paths: frozenset[str] = frozenset()
    tip: str = ""
    catching_up: str = ""
    taken: Sequence[str] = ()

    def is_met_by(self, source: Source, commit: str) -> bool:
        return has_caught_up(source, commit, self.taken, self.tip)

    def told(self, paths: Collection[str]) -> str:
        names = ", ".join(sorted(paths)[:_MOST_NAMED]) + ", and more" * (len(paths) > _MOST_NAMED)
        first = f", or first run `{self.catching_up}`" if self.catching_up else ""
        return (
            f"the user has since checked out or committed other content for {names}, which git "
            "here takes for your work. Leave that as it is, and commit only your other files, "
            f"with `git commit FILE...`{first}"
        )


def users_branches(real: State, copied: Sequence[GitChange]) -> State:
    """A copy's branches cover the user's. One that the user has moved since gets a new name."""
    first = _first(copied).refs
    moved = (n for n in first if n.startswith(BRANCHES) and real.refs.get(n) != first[n])
    return State({USERS + n.removeprefix(BRANCHES): real.refs.get(n) for n in moved}, {}, {}, {})


def overtaken(source: Source, real: State, shown: State, copied: Sequence[GitChange]) -> Overtaken:
    first, tip = _first(copied), real.resolved()
    if HEAD not in first.refs:
        return Overtaken(tip)
    base, own = first.resolved(), shown.resolved()
    if set(taken := all_taken(copied)) == {tip}:
        return Overtaken(tip)
    paths = {path for old in set(taken) for path in _differing(source, old, tip)}
    paths &= _differing(source, own, tip)
    # Where the copy has committed a file, it has its own, and the user's does not show.
    paths -= {path for each in copied for path in each.paths}
    if has_caught_up(source, own, taken, tip):
        return Overtaken(base, frozenset(paths))
    catching_up = ""
    if base and tip and (branch := real.followed()) == first.followed() != HEAD:
        # A branch that is back where it was has no second name.
        onto = tip[:12] if tip == base else f"user/{branch.removeprefix(BRANCHES)}"
        # A plain rebase would bring back the commits that the user has amended or dropped.
        if dropped := [old for old in taken if _has_dropped(source, own, old, tip)]:
            onto = f"--onto {onto} {dropped[-1][:12]}"
        catching_up = f"git rebase --autostash {onto}"
    return Overtaken(base, frozenset(paths), tip, catching_up, taken)


def all_taken(copied: Sequence[GitChange]) -> list[str]:
    """Oldest first. The earlier ones still count, since `git rebase --abort` goes back to them."""
    return [_first(copied).resolved(), *(each.taken for each in copied if each.taken)]


def undoes(source: Source, content: Content, copy: Layer, base: str) -> bool:
    """Whether `content` lacks what the user's commit `base` has changed in its file, after the copy
    had taken that file."""
    if not below(path := f"{source.repository.top}/{content.path}", copy.top):
        return False
    # `content_of` follows no link, and the state folder may lie behind one.
    taken = content_of(copy._replace(before=os.path.realpath(copy.before)).former(path))
    if not (taken or os.path.lexists(copy.file(path))) or taken == content_of(path):
        return False
    users = blob(source, base and f"{base}:{content.path}")
    return lacks(source, blob(source, content.oid), taken, users)


def lacks(source: Source, own: bytes, taken: bytes, users: bytes) -> bool:
    """Whether `own` lacks the change from `taken` to `users`."""
    if users == taken:
        return False
    sides = {"own": own, "taken": taken, "users": users}
    for name, text in sides.items():
        put(f"{source.folder}/{name}", text)
    # It fails at a conflict, and at a binary file.
    with suppress(GitError):
        merged = source.run("merge-file", "--stdout", *(f"{source.folder}/{n}" for n in sides))
        return merged != own
    return True


def has_caught_up(source: Source, commit: str, taken: Sequence[str], tip: str) -> bool:
    """Whether `commit` follows the user's moves from each of `taken` to `tip`: it has their new
    commits, and none that they have amended or dropped."""
    dropped = (_has_dropped(source, commit, old, tip) for old in set(taken))
    return descends(source, commit, tip) and not any(dropped)


def _has_dropped(source: Source, commit: str, old: str, tip: str) -> bool:
    """Whether the history of `commit` shares a commit with that of `old` which `tip` lacks."""
    forks = []
    # It fails if the two share no commit.
    with suppress(GitError):
        forks = source.git("merge-base", "--all", commit, old).split()
    return not all(descends(source, tip, fork) for fork in forks)


def descends(source: Source, commit: str, ancestor: str) -> bool:
    with suppress(GitError):
        return not source.git("merge-base", "--is-ancestor", ancestor, commit)
    return False


def _first(copied: Sequence[GitChange]) -> State:
    """Each name as it was when the copy first changed it."""
    return State({}, {}, {}, {}).after(each.before for each in reversed(copied))


def blob(source: Source, name: str) -> bytes:
    """Nothing for a file that is absent."""
    with suppress(GitError):
        return source.run("cat-file", "blob", name)
    return b""


def _differing(source: Source, *commits: str) -> set[str]:
    trees = (commit or source.empty_tree for commit in commits)
    return set(source.git("diff-tree", "-r", "--name-only", "-z", *trees).split("\0")[:-1])
