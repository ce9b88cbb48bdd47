"""A run's changes to git: those that an undo can take back, and those that cannot be applied."""

import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from remit.fs.ignores import Ignores
from remit.workspace.changes import Store
from remit.workspace.changes.history import History
from remit.workspace.changes.records import Record, Step
from remit.workspace.changes.store import LITTER
from remit.workspace.git.change import GitChange
from remit.workspace.git.landing import obstacle, take_objects
from remit.workspace.git.overtaking import descends
from remit.workspace.git.run import GitError
from remit.workspace.git.source import opened
from remit.workspace.git.state import BRANCHES, HEAD, REMOTES, SYMBOLIC, State, read_state

_TAGS = "refs/tags/"


class Reversal(NamedTuple):
    """`records` have the steps that may be undone, and `folders` the changes that undo git's part.

    Those go only with the files `tracked`. `refused` says, by git folder, why the others stay.
    """

    records: Sequence[Record]
    folders: list[str]
    tracked: set[str]
    refused: dict[str, str]

    def holding_repositories(self) -> set[str]:
        """The folders around each repository that goes. They are empty only once it has."""
        ended = (each.repository.own for each in map(GitChange.load, self.folders) if each.ends)
        return {str(folder) for own in ended for folder in PurePath(own).parents}


@contextmanager
def reversal(
    store: Store, records: Sequence[Record], later: Sequence[Record], workspace: str
) -> Iterator[Reversal]:
    """A command's git state and its tracked files go back together, or neither does.

    If one cannot, no earlier change to git can. `later` are the undos that have followed `records`.
    """
    found = Reversal(records, [], set(), {})
    if not any(record.git for record in records):
        yield found
        return
    reverted = _ids(later)
    troubled, changes = _troubled(store, records), list[GitChange]()
    with TemporaryDirectory(prefix=LITTER, dir=store.root) as scratch:
        for at in reversed(range(len(records))):
            own = [each for each in map(GitChange.load, records[at].git) if each.id not in reverted]
            # An undo that came before a resume is among the records, with the ids that it undid.
            steps = [each.reversed(f"{scratch}/{at}-{each.id}") for each in reversed(own)]
            if not steps:
                continue
            reasons = (obstacle(step, [*changes, *steps[:n]]) for n, step in enumerate(steps))
            if why := _stuck(store, records[at:], troubled, workspace) or next(
                filter(None, reasons), None
            ):
                what = ", ".join(own[-1].told) or "a change"
                why = f"and its files do not go back past '{what}': {why}"
                found.refused[os.path.join(own[-1].repository.top, ".git")] = why
                kept = [*_without_tracked(records[: at + 1], workspace), *records[at + 1 :]]
                found = found._replace(records=kept)
                break
            changes += steps
            # The folders that a restored repository needed go again if the run had also begun it.
            remade = [folder for each in changes if each.restores for folder in each.emptied]
            for step in (each for each in steps if each.ends and remade):
                step._replace(emptied=sorted({*remade}, reverse=True)).save()
            found.tracked.update(_tracked(records[at], workspace))
        yield found._replace(folders=[each.folder for each in changes])


def published(folders: Sequence[str]) -> list[str]:
    """Say so if a remote has a commit that the changes in `folders` are about to take back."""
    for step in (each for each in map(GitChange.load, folders) if each.paths and not each.ends):
        old, new = step.before.refs, step.after.refs
        tips = (oid for n, oid in old.items() if n.startswith(BRANCHES) and oid and oid != new[n])
        with suppress(GitError), opened(step.repository, step.storage) as source:
            for tip in tips:
                asked = ("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", tip, REMOTES)
                if names := source.git(*asked).split():
                    return [
                        f"{names[-1]} had {tip[:7]}, and undo changes no remote. Commits and tags "
                        "that were pushed stay there."
                    ]
    return []


def undone(records: Sequence[Record], later: Sequence[Record]) -> list[str]:
    """The folders of the changes in `records` that the undos `later` took back, oldest first."""
    ids = _ids(later)
    return [each for record in records for each in record.git if GitChange.load(each).id in ids]


def _ids(records: Sequence[Record]) -> set[str]:
    return {GitChange.load(folder).id for record in records for folder in record.git}


def obstacles(folders: Sequence[str]) -> dict[str, str]:
    """Why the changes of a copy cannot land, by git folder."""
    changes = [*map(GitChange.load, folders)]
    for at, change in enumerate(changes):
        if why := obstacle(change, changes[:at]):
            return {os.path.join(change.repository.top, ".git"): f"stays as it is: {why}"}
    return {}


def offered(folders: Sequence[str]) -> list[str]:
    """Give the repository the commits of a copy that cannot be applied, and say how to get them."""
    tips: dict[str, str | None] = {}
    merged = set[str]()
    for change in map(GitChange.load, folders):
        with suppress(GitError), opened(change.repository, change.storage) as source:
            take_objects(change)
            old, new = change.before.refs, change.after.refs
            tips |= (moved := {name: value for name, value in new.items() if value != old[name]})
            head, commits = read_state(source).resolved(), State(moved, {}, {}, {}).mentioned()
            merged.update(oid for oid in commits if descends(source, head, oid))
    found = State(tips, {}, {}, {})
    named = [("a stash", line.partition(" ")[0], "stash apply") for line in found.stashes()]
    for name, oid in tips.items():
        if oid and name.startswith((BRANCHES, HEAD)) and not oid.startswith(SYMBOLIC):
            named.append((name.removeprefix(BRANCHES), oid, "merge"))
    tags = {n.removeprefix(_TAGS): oid for n, oid in tips.items() if oid and n.startswith(_TAGS)}
    return [
        f"On the copy, {name} is at {oid[:12]}; "
        + ("your HEAD has that already." if oid in merged else f"`git {how} {oid[:12]}` takes it.")
        for name, oid, how in named
    ] + [
        f"The copy has the tag {name}; `git tag {shlex.quote(name)} {oid[:12]}` takes it."
        for name, oid in tags.items()
    ]


def _troubled(store: Store, records: Sequence[Record]) -> set[str]:
    """The paths that cannot go back to where they were before `records`."""
    with History.of(store, records) as history:
        shared = (path for path, spans in history.spans.items() if len(spans) > 1)
        return {*history.reversal()[1], *shared}


def _stuck(
    store: Store, records: Sequence[Record], troubled: Collection[str], workspace: str
) -> str | None:
    """Why a tracked file of the first record cannot be restored."""
    if paths := [path for path in _tracked(records[0], workspace) if path in troubled]:
        for path in sorted(_troubled(store, records).intersection(paths)):
            return f"{os.path.relpath(path, workspace)} has changed since"
    return None


def _tracked(record: Record, workspace: str) -> set[str]:
    ignores, changes = Ignores(workspace, lambda path: path), map(GitChange.load, record.git)
    files = (path for step in record.steps for path in step.leaves())
    indexed = {f"{c.repository.top}/{name}" for c in changes for name in c.after.indexed}
    return {p for p in files if p in indexed or not ignores.outermost(p, folder=False)}


def _without_tracked(records: Sequence[Record], workspace: str) -> list[Record]:
    """`records`, less the steps on files that belong with their changes to git."""
    frozen = {path for record in records if record.git for path in _tracked(record, workspace)}
    for change in (GitChange.load(folder) for record in records for folder in record.git):
        frozen.update(
            f"{change.repository.top}/{n}" for n in (*change.after.indexed, *change.paths)
        )
    trees = ([*step.leaves()] for record in records for step in record.steps)
    free = {path for leaves in trees if frozen.isdisjoint(leaves) for path in leaves}

    def is_free(step: Step) -> bool:
        # A new time goes back only with the file, which would otherwise look changed since.
        return step.path in free if step.is_touch else frozen.isdisjoint(step.leaves())

    return [record._replace(steps=[*filter(is_free, record.steps)]) for record in records]
