"""`workspace: copy`: pending changes to the workspace, which stay until a person applies them."""

import json
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import filterfalse
from pathlib import PurePath

from remit.core.repository import enclosing
from remit.core.values import digest
from remit.fs.folders import remove_tree
from remit.fs.ignores import Ignores
from remit.fs.nodes import Mover, Stamp, mover
from remit.policy.changes import is_in_package
from remit.workspace.changes import Change, Store, content_id, render
from remit.workspace.changes.patches import left_out
from remit.workspace.changes.sieve import database_of
from remit.workspace.stage.layers import locate, mode_of, names_in
from remit.workspace.stage.pending import Pending

_FORMAT = 2
SUFFIX = ".copy"
_BATCHES = "batches.jsonl"
# The innermost folder of an installed package on a path.
_PACKAGE = re.compile(r".*/(?:node_modules(?:/@[^/]+)?|site-packages)/[^.@/][^/]*(?=/)")


def folder_of(state: str, run: str, name: str) -> str:
    return f"{state}/copies/{run}/{name}{SUFFIX}"


def name_of(folder: str) -> str:
    return os.path.basename(folder).removesuffix(SUFFIX)


def copies_of(state: str, run: str) -> "list[Copy]":
    names = sorted(names_in(folder := os.path.realpath(f"{state}/copies/{run}")))
    return [Copy(f"{folder}/{name}") for name in names if name.endswith(SUFFIX)]


def note_batch(state: str, call_id: str, paths: Sequence[str]) -> None:
    """Remember a job's changes to a copy, which no call reports and the store has no record of."""
    run, _, call = call_id.partition("/")
    with suppress(FileNotFoundError), open(f"{state}/copies/{run}/{_BATCHES}", "a") as file:
        file.write(json.dumps([call, time.time(), paths]) + "\n")


def batches_of(state: str, run: str) -> Iterator[tuple[str, float, list[str]]]:
    """The call, time and paths of each, oldest first. A kill may have cut one short."""
    with suppress(FileNotFoundError), open(f"{state}/copies/{run}/{_BATCHES}") as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


def discard(state: str, run: str) -> None:
    """Free a run's copies and stages, with the changes that wait on them, and what was kept."""
    for kind in ("copies", "stages", "commits", "unlanded"):
        remove_tree(f"{state}/{kind}/{run}")


class Copy(Pending):
    """Its facts name the files that a file tool `wrote`, those that are `withheld` from its patch,
    and the time `since` which it exists. `alike` has the files that it holds just as it took them,
    each with the time of the last change to the user's file if that was the same too. `packages`
    has those that it has written in, each with the user's install at that time. `left_behind` names
    what `apply` has left out, until a model has been told."""

    FACTS = "copy.json"

    def __init__(self, folder: str, workspace: str | None = None) -> None:
        self.folder = folder
        self.workspace: str = workspace or self.facts()["workspace"]
        self._store = Store(folder.rsplit("/", 3)[0])
        super().__init__(folder, self.workspace)

    @classmethod
    @contextmanager
    def making(cls, folder: str, workspace: str, earlier: "Copy | None" = None) -> "Iterator[Copy]":
        """A new copy, empty or like `earlier`, which appears at `folder` when the block ends."""
        remove_tree(unfinished := f"{folder}.unfinished")
        for path in (os.path.dirname(os.path.dirname(folder)), os.path.dirname(folder)):
            os.makedirs(path, mode=0o700, exist_ok=True)
        if earlier:
            with earlier._store.settled():
                shutil.copytree(earlier.folder, unfinished, symlinks=True)
        for name in ("files", "before"):
            os.makedirs(f"{unfinished}/{name}", exist_ok=True)
        copy = cls(unfinished, workspace)
        first = {} if earlier else {"format": _FORMAT, "since": time.time_ns()}
        copy.note(**first, workspace=workspace, continued=None)
        yield copy
        os.rename(unfinished, folder)

    @property
    def name(self) -> str:
        return name_of(self.folder)

    @property
    def continued(self) -> str | None:
        """The follow-up that carries this work on, in a copy of its own."""
        run: str | None = self.facts().get("continued")
        return run

    def remove(self) -> None:
        os.rename(self.folder, removed := f"{self.folder}.removed")
        remove_tree(removed)

    def take_left_behind(self) -> list[str]:
        if names := self.facts().get("left_behind", []):
            with self._store.locked():
                self.note(left_behind=[])
        return [f"{self.workspace}/{name}" for name in names]

    def note_alike(self, paths: Iterable[str]) -> None:
        """Call this under the store's lock, once `paths` have been written on it.

        A package's files belong to one version, so none of those is ever let go.
        """
        alike, loose = {}, filterfalse(is_in_package, paths)
        with mover() as moving:
            for path in filter(partial(self._is_alike, moving), loose):
                status = moving.source.status(path)
                is_users = status and moving.is_same(path, self.layer.former(path))
                alike[path] = status.st_ctime_ns if status and is_users else 0
        if alike:
            self.note(alike=self.facts().get("alike", {}) | alike)

    def note_packages(self, paths: Iterable[str]) -> None:
        """Call this under the store's lock, once `paths` have been written on it."""
        found = (_PACKAGE.match(path) for path in paths if "/__pycache__" not in path)
        if installs := {folder: _install(folder) for folder in {m[0] for m in found if m}}:
            self.note(packages=self.facts().get("packages", {}) | installs)

    def mixed_packages(self) -> set[str]:
        """Those that the user has installed anew, or removed, since it wrote in them. It holds only
        the files that it wrote, so any others are now those of the user's version."""
        mixed = set()
        with mover() as moving:
            for folder, install in self.facts().get("packages", {}).items():
                if _install(folder) != install and mode_of(self.layer.file(folder)):
                    own = locate([self.layer], manifest := f"{folder}/package.json")
                    if not (own and mode_of(own) and moving.is_same(own, manifest)):
                        mixed.add(folder)
        return mixed

    def follow_user(self) -> None:
        """Let go of each file that it has not changed after all, once the user has.

        A stash and its pop leave such files. They stay until then for the sake of their new times,
        by which a build knows that it is out of date.
        """
        if all(_changed_at(path) == at != 0 for path, at in self.facts().get("alike", {}).items()):
            return
        with self._store.locked(), mover() as moving:
            alike, edits = self.facts().get("alike", {}), list[Change]()
            for path in filter(partial(self._is_alike, moving), alike):
                if not moving.is_same(path, self.layer.former(path)):
                    places = (self.layer.file(path), self.layer.former(path))
                    edits += (Change(each, None, Stamp.of(os.lstat(each))) for each in places)
            self._store.commit("", (), edits)
            self.note(alike={})
            self.note_alike(alike)

    def _is_alike(self, moving: Mover, path: str) -> bool:
        status = moving.source.status(former := self.layer.former(path))
        is_file = status is not None and not stat.S_ISDIR(status.st_mode)
        return is_file and moving.is_same(former, self.layer.file(path))

    def changes(self) -> list[Change]:
        """What applying it does to the workspace: its patch, and the folders that go with that."""
        return self.review()[0]

    def review(self) -> tuple[list[Change], list[str]]:
        """Its `changes`, and the names of what changed on it but is not among them."""
        with self._store.settled():
            return self._sorted()

    def patch(self) -> str:
        """Its changes in git's format. Equal copies give equal text."""
        with self._store.settled():
            changes, omitted = self._sorted()
            if approved := self.facts().get("approved", {}).get(self.fingerprint(changes)):
                return str(approved)
            shown = render(
                (os.path.relpath(path, self.workspace), self.layer.former(path), new)
                for path, new, *_ in changes
            )
        return left_out("Changed on the copy, and not in this patch", omitted) + shown

    def fingerprint(self, changes: Sequence[Change]) -> str:
        """Equal for changes that give one patch."""
        news = ((c, c.source and content_id(str(c.source))) for c in changes)
        shown = ((change.path, new) for change, new in news if new != change.expected)
        return digest([[os.path.relpath(path, self.workspace), new] for path, new in shown])

    def _sorted(self) -> tuple[list[Change], list[str]]:
        facts, ignores = self.facts(), Ignores(self.workspace, partial(locate, [self.layer]))
        wrote, withheld = (set(facts.get(name, ())) for name in ("wrote", "withheld"))
        changes, omitted, tracked = [], set(), cache(partial(tracked_in, self.workspace))
        added, unmade = self._indexed(), list[Change]()
        is_partial = False
        for change in super().changes():
            name = os.path.relpath(change.path, self.workspace)
            folder = stat.S_ISDIR(change.mode) or change.expected == "folder"
            # A database's journal goes where the database goes.
            lead = database_of(change.path)
            if lead != change.path and not os.path.isfile(locate([self.layer], lead) or ""):
                lead = change.path
            top = None if name in wrote else ignores.outermost(lead, folder=folder)
            is_added = change.path in added or lead in added
            may_be_tracked = change.expected or lead != change.path
            if name in withheld and name not in wrote:
                omitted.add(name)
                is_partial |= change.source is not None and not folder
            elif not top or is_added or (may_be_tracked and {change.path, lead} & tracked()):
                changes.append(change)
                continue
            elif not folder and not ignores.is_cache(top):
                omitted.add(os.path.relpath(top, self.workspace) + "/" * (top != lead))
                is_partial |= change.source is not None
            unmade.append(change)
        # A deleted file may have gone into one that is left out, so it stays unless git has it.
        held = _only_instances(changes, tracked) if is_partial else []
        omitted.update(os.path.relpath(change.path, self.workspace) for change in held)
        staying = {change.path for change in (*unmade, *held) if change.source is None}
        staying |= {str(folder) for path in staying for folder in PurePath(path).parents}
        return [c for c in changes if c.source or c.path not in staying], sorted(omitted)

    def _indexed(self) -> set[str]:
        """The files that git has come to track on it, with their folders."""
        if not (folders := self.git):
            return set()
        from remit.workspace.git.change import GitChange

        changes = map(GitChange.load, folders)
        files = {f"{each.repository.top}/{name}" for each in changes for name in each.after.indexed}
        return files | {str(folder) for file in files for folder in PurePath(file).parents}


def _only_instances(changes: Sequence[Change], tracked: Callable[[], set[str]]) -> list[Change]:
    """The deletions of untracked files whose content none of `changes` puts elsewhere."""
    deletions = (c for c in changes if c.source is None and c.expected != "folder")
    if not (untracked := [c for c in deletions if c.path not in tracked()]):
        return []
    written = {content_id(str(c.source)) for c in changes if c.source}
    return [c for c in untracked if c.expected not in written]


def _changed_at(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return 0


def _install(package: str) -> int:
    """What tells one install of a package from the next. The folder's own time is the last resort,
    since an import can add `__pycache__` to it."""
    for name in ("package.json", "__init__.py", "."):
        with suppress(OSError):
            status = os.lstat(f"{package}/{name}")
            return status.st_ino ^ status.st_mtime_ns
    return 0


def tracked_in(workspace: str) -> set[str]:
    """Git's rules for ignoring do not bind the files that it tracks."""
    from remit.workspace.git.run import GitError, git

    with suppress(GitError):
        if enclosing(workspace):
            names = os.fsdecode(git(workspace, "ls-files", "-z")).split("\0")
            return {f"{workspace}/{name}" for name in names}
    return set()
