"""`workspace: copy`: a layer of judged changes over the workspace, until a person applies them."""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from remit.core.repository import enclosing
from remit.core.values import digest
from remit.fs.descriptors import closing
from remit.fs.folders import remove_tree
from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, Mover, mover
from remit.workspace.changes import Applied, Change, Stamp, content_id, render
from remit.workspace.changes.planning import CHANGED
from remit.workspace.git.run import GitError, git
from remit.workspace.stage.editing import Editor, take
from remit.workspace.stage.layers import in_folder, listing, locate, mode_of, names_in
from remit.workspace.stage.patches import left_out

_FORMAT = 2
SUFFIX = ".copy"


def folder_of(state: str, run: str, delegation: str) -> str:
    return f"{state}/copies/{run}/{delegation}{SUFFIX}"


def copies_of(state: str, run: str) -> "list[Copy]":
    from remit.workspace.stage.first_format import migrate

    migrate(folder := os.path.realpath(f"{state}/copies/{run}"))
    names = sorted(names_in(folder))
    return [Copy(f"{folder}/{name}") for name in names if name.endswith(SUFFIX)]


def discard(state: str, run: str) -> None:
    """Free a run's copies and stages, with the changes that wait on them, and its commits."""
    for kind in ("copies", "stages", "commits"):
        remove_tree(f"{state}/{kind}/{run}")


class Copy:
    """It holds only what differs from the workspace, with what each of those paths held before.

    Its facts name the files that a file tool `wrote`, and those that are `withheld` from its patch.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.workspace: str = self.facts()["workspace"]
        self.layer = in_folder(self.workspace, folder)

    @classmethod
    @contextmanager
    def making(cls, folder: str, workspace: str, earlier: "Copy | None" = None) -> "Iterator[Copy]":
        """A new copy, empty or like `earlier`, which appears at `folder` when the block ends."""
        remove_tree(unfinished := f"{folder}.unfinished")
        for path in (os.path.dirname(os.path.dirname(folder)), os.path.dirname(folder)):
            os.makedirs(path, mode=0o700, exist_ok=True)
        if earlier:
            with earlier.locked():
                shutil.copytree(earlier.folder, unfinished, symlinks=True)
        for name in ("files", "before"):
            os.makedirs(f"{unfinished}/{name}", exist_ok=True)
        facts = earlier.facts() if earlier else {"format": _FORMAT}
        _save(f"{unfinished}/copy.json", facts | {"workspace": workspace, "continued": None})
        yield cls(unfinished)
        os.rename(unfinished, folder)

    @property
    def continued(self) -> str | None:
        """The follow-up that carries this work on, in a copy of its own."""
        run: str | None = self.facts().get("continued")
        return run

    def note(self, **facts: object) -> None:
        _save(f"{self.folder}/copy.json", self.facts() | facts)

    def facts(self) -> dict[str, Any]:
        with open(f"{self.folder}/copy.json") as file:
            return dict(json.load(file))

    def remove(self) -> None:
        os.rename(self.folder, removed := f"{self.folder}.removed")
        remove_tree(removed)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Nobody else changes it meanwhile. Changes that a kill cut short are completed first."""
        with closing(os.open(self.folder, os.O_RDONLY)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                self._complete()
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)

    def save(self, path: str, content: bytes, mode: int, expected: str | None) -> Applied:
        """Write one file, for a file tool, if what is there has the `content_id` `expected`."""
        with self.locked(), mover() as moving:
            if not self._is_expected(Change(path, content, expected), moving.target):
                return Applied((), {path: CHANGED})
            moving.source.remove(source := f"{self.folder}/saving")
            moving.source.write(source, content)
            moving.source.chmod(source, mode)
            name = os.path.relpath(path, self.workspace)
            self.note(wrote=sorted({*self.facts().get("wrote", ()), name}))
            self._take([Change(path, source, None)], moving, move=True)
        return Applied((path,), {})

    def apply(self, changes: Sequence[Change], *, move: bool) -> Applied:
        """Take a command's changes, all or none, except those that meet someone else's."""
        with self.locked(), mover() as moving:
            refused = {c.path: CHANGED for c in changes if not self._is_expected(c, moving.target)}
            made = {c.path: c for c in changes if c.path not in refused}
            for path in sorted(made, reverse=True):
                if not _is_folder(made[path].source) and self._keeps_files(path, made):
                    refused[made.pop(path).path] = "still holds other files"
            for path in sorted(made):
                if made[path].source and self._is_blocked(os.path.dirname(path), made):
                    refused[made.pop(path).path] = "lies below something that is not a folder"
            parents = set(map(os.path.dirname, made))
            self._take(list(made.values()), moving, move=move)
        return Applied(tuple(sorted(made.keys() - parents)), refused)

    def _is_expected(self, change: Change, cursor: Cursor) -> bool:
        place = locate([self.layer], change.path)
        if not place or not (status := cursor.status(place)):
            return change.expected is None or change.source is None
        if stat.S_ISDIR(status.st_mode):
            return change.expected is not None or _is_folder(change.source)
        by_content = isinstance(change.expected, str)
        return change.expected == (cursor.content_id(place) if by_content else Stamp.of(status))

    def _keeps_files(self, path: str, made: dict[str, Change]) -> bool:
        if made[path].expected is None:
            return False
        inside = (made.get(f"{path}/{name}") for name in listing([self.layer], path))
        return any(change is None or change.source for change in inside)

    def _is_blocked(self, folder: str, made: dict[str, Change]) -> bool:
        if folder in made:
            return not _is_folder(made[folder].source)
        mode = mode_of(locate([self.layer], folder) or "")
        return not stat.S_ISDIR(mode) if mode else self._is_blocked(os.path.dirname(folder), made)

    def _take(self, changes: Sequence[Change], moving: Mover, *, move: bool) -> None:
        """Gather all that the changes need. They count from the moment that their list is saved."""
        os.mkdir(incoming := f"{self.folder}/incoming")
        # Deletions come first, from the inside out.
        steps = sorted((c.path for c in changes if not c.source), reverse=True)
        sources = {c.path: str(c.source) for c in changes if c.source}
        steps += sorted(sources)
        for number, path in enumerate(steps):
            new, old = f"{incoming}/{number}", f"{incoming}/{number}.before"
            was = moving.source.status(path) if self._passes(path) else None
            if was and stat.S_ISDIR(was.st_mode):
                moving.target.mkdir(old)
            elif was:
                moving.copy(path, old)
            if _is_folder(source := sources.get(path)):
                moving.target.mkdir(new, mode_of(str(source)) | 0o700)
            elif source:
                take(moving, source, new, move=move)
        _save(f"{incoming}/steps.json", [[path, path in sources] for path in steps])
        self._complete()

    def _passes(self, path: str) -> bool:
        """Whether the workspace's own entry shows at `path`, or lies under a folder of the copy."""
        effect = self.layer.effect(path)
        return effect == "passes" or (effect == "adds" and stat.S_ISDIR(mode_of(path)))

    def _complete(self) -> None:
        incoming = f"{self.folder}/incoming"
        with suppress(FileNotFoundError), open(f"{incoming}/steps.json") as file, mover() as moving:
            editor = Editor(self.layer, moving)
            for number, (path, has_source) in enumerate(json.load(file)):
                if was := mode_of(old := f"{incoming}/{number}.before"):
                    editor.remember(path, old, folder=stat.S_ISDIR(was))
                    moving.source.remove(old)
                if has_source:
                    editor.put(path, f"{incoming}/{number}")
                else:
                    editor.remove(path)
            os.unlink(f"{incoming}/steps.json")
        remove_tree(incoming)

    def changes(self) -> list[Change]:
        """What applying it does to the workspace: its patch, and the folders that go with that."""
        return self.review()[0]

    def review(self) -> tuple[list[Change], list[str]]:
        """Its `changes`, and the names of what changed on it but is not among them."""
        with self.locked():
            changes, omitted = self._sorted()
        return changes, sorted(omitted)

    def patch(self) -> str:
        """Its changes in git's format. Equal copies give equal text."""
        with self.locked():
            changes, omitted = self._sorted()
            if approved := self.facts().get("approved", {}).get(self._fingerprint(changes)):
                return str(approved)
            shown = render(
                (os.path.relpath(path, self.workspace), self.layer.former(path), new)
                for path, new, _ in changes
            )
        return left_out("Changed on the copy, and not in this patch", omitted) + shown

    def keep_text(self, patch: str) -> None:
        """Give `patch` as its patch for as long as its changes are what they are now."""
        self.note(approved={self._fingerprint(self.changes()): patch})

    def _fingerprint(self, changes: Sequence[Change]) -> str:
        names = ((os.path.relpath(path, self.workspace), new) for path, new, _ in changes)
        return digest([[name, new and content_id(str(new))] for name, new in names])

    def _sorted(self) -> tuple[list[Change], set[str]]:
        """The changes that count, and the names of those that do not."""
        facts, ignores = self.facts(), Ignores(self.workspace, partial(locate, [self.layer]))
        wrote, withheld = (set(facts.get(name, ())) for name in ("wrote", "withheld"))
        changes, omitted, tracked = [], set(), None
        with mover() as moving:
            for change in self._inside(self.workspace, moving):
                name = os.path.relpath(change.path, self.workspace)
                folder = _is_folder(change.source) or change.expected == "folder"
                top = None if name in wrote else ignores.outermost(change.path, folder=folder)
                if top and change.expected:
                    tracked = _tracked(self.workspace) if tracked is None else tracked
                    top = None if name in tracked else top
                if name in withheld and name not in wrote:
                    omitted.add(name)
                elif not top:
                    changes.append(change)
                elif not folder and not ignores.is_cache(top):
                    omitted.add(os.path.relpath(top, self.workspace) + "/" * (top != change.path))
        return changes, omitted

    def _inside(self, folder: str, moving: Mover) -> Iterator[Change]:
        layer = self.layer
        for name in sorted({*names_in(layer.file(folder)), *names_in(layer.former(folder))}):
            path = f"{folder}/{name}"
            new = moving.source.content_id(layer.file(path))
            old = moving.target.content_id(layer.former(path))
            if new != old and not (new == "folder" and not old and stat.S_ISDIR(mode_of(path))):
                yield Change(path, layer.file(path) if new else None, old)
            if "folder" in (new, old):
                yield from self._inside(path, moving)


def _tracked(workspace: str) -> set[str]:
    """Git's rules for ignoring do not bind the files that it tracks."""
    with suppress(GitError):
        if enclosing(workspace):
            return set(os.fsdecode(git(workspace, "ls-files", "-z")).split("\0"))
    return set()


def _is_folder(source: str | bytes | None) -> bool:
    return isinstance(source, str) and stat.S_ISDIR(mode_of(source))


def _save(file: str, value: object) -> None:
    with open(unfinished := f"{file}.unfinished", "w") as opened:
        json.dump(value, opened)
    os.rename(unfinished, file)
