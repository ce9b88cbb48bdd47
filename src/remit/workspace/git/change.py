"""What one command changed in one repository, stored as a folder that holds all that it needs."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from remit.core.repository import Repository
from remit.workspace.git import remotes
from remit.workspace.git.reflogs import Logs
from remit.workspace.git.run import GitError
from remit.workspace.git.settings import Settings
from remit.workspace.git.source import put, share
from remit.workspace.git.state import HEAD, State, is_shared

_FORMAT = 1
_FILE = "change.json"


class Entries(NamedTuple):
    """The texts for the reflogs of `HEAD` and of other `refs`, and the name and address in them.

    `logs` are the command's own entries, which take the place of those texts where they can.
    """

    head: str
    refs: str
    name: str
    email: str
    logs: Logs = {}  # noqa: RUF012

    def only(self, text: str) -> Self:
        return self._replace(head=text, refs=text, logs={})


class GitChange(NamedTuple):
    """`before` and `after` have the same names. Those with equal values must not have changed.

    `told` says what happened, as in "committed abc1234 on main", and `paths` are those that its
    commits changed. `lfs` is the repository's folder of LFS objects. Its reversal has its `id`.

    If a command deleted the repository, it `is_deletion`, and the folders `emptied` go with that.
    The reversal then `restores` the copy that was kept.

    On a private copy, `taken` is the user's newer commit with which the command caught up.
    """

    folder: str
    id: str
    repository: Repository
    storage: Settings
    before: State
    after: State
    reflog: Entries
    lfs: str
    told: Sequence[str] = ()
    paths: Sequence[str] = ()
    is_deletion: bool = False
    emptied: Sequence[str] = ()
    restores: str = ""
    taken: str = ""

    @property
    def begins(self) -> bool:
        """Whether it makes the repository, which has no HEAD until then."""
        return not self.before.refs.get(HEAD, HEAD)

    @property
    def is_new(self) -> bool:
        """Whether it begins a repository, and does not just bring one back."""
        return self.begins and not self.restores

    @property
    def ends(self) -> bool:
        return not self.after.refs.get(HEAD, HEAD)

    @property
    def is_partial(self) -> bool:
        """Whether it begins a partial clone. In any other repository, a commit that names a
        missing object could give a name to content that the command was not shown."""
        return self.begins and remotes.is_partial(self.after.upstreams)

    @property
    def checking(self) -> str:
        """The option with which git checks its objects."""
        return "--fsck-objects" if self.is_partial else "--strict"

    @property
    def shallow(self) -> str:
        """If it begins a shallow clone, this file lists the commits whose parents are missing."""
        return f"{self.folder}/shallow"

    @property
    def objects(self) -> str:
        return f"{self.folder}/objects"

    @property
    def pack(self) -> str:
        """Its new objects lie here, with the suffixes `.pack` and `.idx`."""
        return f"{self.objects}/pack/pack-new"

    @property
    def new_lfs(self) -> str:
        return f"{self.folder}/lfs/objects"

    @property
    def replaced(self) -> str:
        """Once it has landed, the objects that only `before` needs. `git gc` may delete those."""
        return f"{self.folder}/replaced"

    @property
    def removed(self) -> str:
        """Once it has ended a repository, a copy of the git folder lies here."""
        return f"{self.folder}/removed"

    def save(self) -> None:
        fields = {**self._asdict(), "format": _FORMAT}
        del fields["folder"]
        os.makedirs(self.objects, exist_ok=True)
        put(f"{self.folder}/{_FILE}", json.dumps(fields).encode())

    @classmethod
    def load(cls, folder: str) -> Self:
        try:
            with open(f"{folder}/{_FILE}") as file:
                fields = json.load(file)
            if fields.pop("format") != _FORMAT:
                raise GitError(f"{folder} was written by a newer Remit; upgrade this one")
            kinds = {"repository": Repository, "before": State, "after": State, "reflog": Entries}
            return cls(folder, **fields | {n: kind(*fields[n]) for n, kind in kinds.items()})
        except (OSError, ValueError, KeyError, TypeError):
            raise GitError(f"{folder}/{_FILE} is damaged; move that folder away") from None

    def reversed(self, folder: str) -> Self:
        """The change, saved in `folder`, that undoes this one."""
        reflog = self.reflog.only("remit undo")
        change = self._replace(folder=folder, before=self.after, after=self.before, reflog=reflog)
        change = change._replace(restores=self.removed if self.ends else "")
        change.save()
        for suffix in (".pack", ".idx"):
            if os.path.exists(self.replaced + suffix):
                share(self.replaced + suffix, change.pack + suffix)
        return change


def as_seen_from(repository: Repository, changes: Iterable[GitChange]) -> list[GitChange]:
    """Its own changes, and what it has in common with those of its other worktrees."""

    def seen(change: GitChange) -> GitChange:
        if change.repository == repository:
            return change
        logs = {name: log for name, log in change.reflog.logs.items() if is_shared(name)}
        before, after = change.before.shared(), change.after.shared()
        reflog = change.reflog._replace(logs=logs)
        return change._replace(before=before, after=after, reflog=reflog, paths=())

    return [seen(each) for each in changes if each.repository.shared == repository.shared]
