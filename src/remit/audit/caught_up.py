"""Applying a copy that has been rebased on the user's newer commits, or has merged them.

Its first changes expect the branch where it stood then, so they cannot land one by one. Together
they are a fast-forward, and land as that.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from remit.fs.nodes import file_id
from remit.workspace.changes import Change, content_id
from remit.workspace.git.change import GitChange
from remit.workspace.git.landing import fast_forward
from remit.workspace.git.overtaking import all_taken, blob, lacks
from remit.workspace.git.run import GitError
from remit.workspace.git.source import Source, content_of, opened
from remit.workspace.git.state import State
from remit.workspace.stage.copies import Copy

# No file has this content id, so a change that expects it is refused.
_CONFLICT = "conflict"


@contextmanager
def landing(copy: Copy, changes: Sequence[Change]) -> Iterator[tuple[list[Change], list[str]]]:
    """The copy's `changes` and the folders of its changes to git, in the form that can land."""
    steps = [*map(GitChange.load, copy.git)]
    if not (whole := fast_forward(steps)):
        yield [*changes], copy.git
        return
    with TemporaryDirectory() as scratch:
        # The earlier steps still bring their objects, and tell what happened.
        none = State({}, {}, {}, {})
        earlier = [s._replace(before=none, after=none, reflog=whole.reflog) for s in steps[:-1]]
        folders = [f"{scratch}/{number}" for number in range(len(steps))]
        for folder, step in zip(folders, [*earlier, whole], strict=True):
            shutil.copytree(step.folder, folder, symlinks=True)
            step._replace(folder=folder, taken="").save()
        yield [*_over_users_commit(copy, changes, steps, whole)], folders


def _over_users_commit(
    copy: Copy, changes: Sequence[Change], steps: Sequence[GitChange], whole: GitChange
) -> Iterator[Change]:
    """A file may replace what the user has committed, if it is as in the copy's own commit or has
    their edit. It never replaces what they have not committed."""
    top, tips = whole.repository.top, (whole.before.resolved(), whole.after.resolved())
    with opened(whole.repository, whole.storage) as source:
        source.borrow(f"{whole.repository.shared}/objects", *(each.objects for each in steps))
        asked = ("diff-tree", "-r", "--name-only", "-z", tips[0])
        bases = all_taken(steps)
        names = source.git(*asked, bases[0] or source.empty_tree).split("\0")
        dropped = set[str]()
        for commit in filter(None, set(bases)):
            # It fails if the two share no commit.
            with suppress(GitError):
                dropped.update(source.git(*asked, commit, "--merge-base").split("\0"))
        committed = {f"{top}/{name}": name for name in (*names, *dropped)}
        # `git reset HEAD~` leaves a commit's edits in the user's files, but the rebase that leaves
        # that commit out takes them out of the copy's.
        in_tip = {
            change.path: _content_id_in(source, tips[0], committed[change.path])
            for change in changes
            if committed.get(change.path) in dropped
        }
        kept = {path for path in in_tip if content_id(copy.layer.file(path)) == in_tip[path]}
        ways = {str(way) for path in filter(os.path.lexists, kept) for way in Path(path).parents}
        for change in changes:
            path, places = change.path, (copy.layer.file, copy.layer.former)
            if path in kept or (path in ways and change.source is None):
                continue
            sides = [path, *(place(path) for place in places)]
            if (name := committed.get(path)) and all(map(_is_file_or_absent, sides)):
                with suppress(GitError, OSError):
                    now = content_id(path) if os.path.exists(path) else None
                    users, own, taken = (content_of(os.path.realpath(each)) for each in sides)
                    old, new = (blob(source, f"{tip}:{name}") for tip in tips)
                    if in_tip.get(path, now) != now:
                        if users == old or lacks(source, own, old, users):
                            change = change._replace(expected=_CONFLICT)
                    elif users == old and (own == new or not lacks(source, own, taken, users)):
                        change = change._replace(expected=now)
            yield change


def _content_id_in(source: Source, commit: str, name: str) -> str | None:
    if not (listed := source.git("ls-tree", commit, "--", name, GIT_LITERAL_PATHSPECS="1")):
        return None
    mode, kind, oid = listed.split()[:3]
    if kind != "blob":
        return "folder"
    if stat.S_ISLNK(int(mode, 8)):
        return f"link:{os.fsdecode(blob(source, oid))}"
    return file_id(int(mode, 8), hashlib.sha256(blob(source, oid)).hexdigest())


def _is_file_or_absent(path: str) -> bool:
    return not os.path.lexists(path) or (os.path.isfile(path) and not os.path.islink(path))
