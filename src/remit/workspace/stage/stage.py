"""One delegation's stage: what stays on it between commands, and how changes leave it."""

import json
import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.fs.descriptors import closing
from remit.fs.folders import remove_tree
from remit.fs.nodes import Cursor, Mover, mover
from remit.policy.changes import Judge
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.sandbox.system import outermost
from remit.workspace.changes import Applied, Change, Store
from remit.workspace.changes.planning import CHANGED
from remit.workspace.git.view import GitView, git_view
from remit.workspace.stage import held
from remit.workspace.stage.copies import Copy
from remit.workspace.stage.editing import Editor
from remit.workspace.stage.layers import Layer, in_folder, listing, mode_of
from remit.workspace.stage.sorting import Sorting
from remit.workspace.stage.view import Difference, View
from remit.workspace.view.survey import Survey

_MOST_NAMED = 8


class Settled(NamedTuple):
    """What became of a command's changes. `notes` are for the model.

    `held` names the changes that wait for approval, and says why. A command is `refused` if it
    changed something, and all of that was dropped.
    """

    changed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    held: tuple[str, str] | None = None
    refused: bool = False


def kept_in(folder: str) -> Layer:
    """What stays between commands on the stage in `folder`."""
    return in_folder("/", f"{folder}/kept")


def own_git(folder: str) -> GitView | None:
    """Once the agent has changed its history, it no longer follows the user's."""
    try:
        with open(f"{folder}/git.json") as file:
            folders, placed = json.load(file)
    except FileNotFoundError:
        return None
    stores = tuple((store, store) for store, _ in placed if os.path.isdir(store))
    return GitView(f"{folder}/git", tuple(folders), stores)


class Stage:
    """All that it keeps lies in `folder`, and is the agent's: the host runs nothing on it."""

    def __init__(self, policy: Policy, folder: str) -> None:
        self._policy, self._places, self.folder = policy, policy.places, folder
        self.kept = kept_in(folder)
        self.copy = Copy(self._places.copy) if self._places.copy else None
        self.store = Store(self._places.state)
        self.git = GitView()
        self._named: set[str] = set()

    def view(self, survey: Survey, shared: str) -> View:
        """What a command that starts now will find. `shared` is the run's temp folder."""
        since = time.time_ns()
        self.store.recover()
        if self.copy:
            with self.copy.locked():
                found = survey.look()
        else:
            found = survey.look()
        own = own_git(self.folder)
        git = own or git_view(survey, found.repositories, shared)
        with mover() as moving:
            for folder in self.git.folders if git != self.git and not own else ():
                moving.target.remove(self.kept.file(f"{folder}/index"))
            for path in survey.scopes.scratch:
                if found.node(path).hidden and not mode_of(self.kept.file(path)):
                    Editor(self.kept, moving).make_folder(path)
        self.git = git
        layers = [Layer("/", git.layer, os.devnull)] if git.layer else []
        areas = outermost([*survey.areas, *git.folders])
        return View(survey, found, areas, self.kept, layers, since)

    def clear_way(self, folders: Iterable[str]) -> None:
        """Take off the stage any link or file that stands in the place of one of `folders`."""
        with Cursor() as cursor:
            for place in map(self.kept.file, folders):
                if (status := cursor.status(place)) and not stat.S_ISDIR(status.st_mode):
                    cursor.remove(place)

    def _take_git(self, kept: Sequence[Difference]) -> None:
        git = self.git
        inside = (below(each.path, folder) for each in kept for folder in git.folders)
        if git.layer and not own_git(self.folder) and any(n and n != ["index"] for n in inside):
            remove_tree(f"{self.folder}/git")
            shutil.copytree(git.layer, f"{self.folder}/git")
            with open(unfinished := f"{self.folder}/git.unfinished", "w") as file:
                json.dump([git.folders, git.placed], file)
            os.rename(unfinished, f"{self.folder}/git.json")

    def settle(
        self,
        view: View,
        differences: list[Difference],
        call_id: str,
        *,
        may_wait: bool = False,
        move: bool = True,
    ) -> Settled:
        """Judge the differences, and act on that. With `move`, their sources are taken away."""
        if not differences:
            return Settled()
        judge = Judge(self._policy, view.survey.scopes.scratch)
        with mover() as moving:
            sorting = Sorting(judge, view, differences, moving, may_wait)
        changes, dropped, waits = sorting.changes, sorting.dropped, None
        if sorting.gated:
            with mover() as moving:
                name = held.hold(sorting, view, f"{self.folder}/held", moving)
            changes, waits = [], (name, "; ".join(self._by_reason(sorting.gated)))
        with mover() as moving:
            self._keep(view, differences, sorting.kept, moving, move=move)
            touched = self._touch(sorting.touched, moving)
        applied = self._apply(call_id, [*changes, *touched], move=move)
        changed = tuple(sorted({*applied.changed} - {change.path for change in touched}))
        notes = self._notes(applied, dropped, differences)
        if ignored := sorting.ignored - self._named:
            self._named |= ignored
            notes.append(f"kept for later commands, not in the workspace: {self._listed(ignored)}")
        refused = bool(dropped or applied.refused) and not (changed or waits)
        return Settled(changed, tuple(notes), waits, refused)

    def waiting(self, name: str) -> held.Waiting:
        return held.waiting(f"{self.folder}/held/{name}")

    def release(self, name: str, call_id: str) -> Settled:
        """Apply changes that waited. They are copied, so that a kill cannot lose them.

        They were approved together, and half of a `mv` would lose the file.
        """
        changes = self.waiting(name).changes
        if paths := held.overtaken(changes, [self.copy.layer] if self.copy else []):
            self.forget(name)
            why = f"{self._listed(paths)}: it {CHANGED}"
            return Settled(notes=(f"dropped all of its changes, because of {why}",), refused=True)
        applied = self._apply(call_id, changes, move=False)
        self.forget(name)
        return Settled(applied.changed, tuple(self._notes(applied, {}, [])))

    def forget(self, name: str) -> None:
        remove_tree(f"{self.folder}/held/{name}")

    def _keep(
        self,
        view: View,
        differences: Sequence[Difference],
        kept: Sequence[Difference],
        moving: Mover,
        *,
        move: bool,
    ) -> None:
        if not kept and not mode_of(self.kept.files):
            return
        editor, staying = Editor(self.kept, moving), {each.path for each in kept}
        self._take_git(kept)
        lower: dict[str, Mapping[str, str]] = {}
        # Deletions come first, from the inside out.
        for path, source, seen, mode, *_ in sorted(differences, reverse=True, key=lambda d: d.path):
            folder, name = os.path.split(path)
            if not source and path in staying:
                if folder not in lower:
                    lower[folder] = listing(view.git, folder, view.real)
                if name in lower[folder]:
                    editor.remember(path, None, folder=stat.S_ISDIR(mode))
            if seen == self.kept.file(path) and not (source and stat.S_ISDIR(mode)):
                editor.remove(path)
        for path, source, seen, mode, *_ in differences:
            changes_mode = stat.S_ISDIR(mode) and seen == self.kept.file(path)
            if source and (path in staying or changes_mode):
                editor.put(path, source, move=move)

    def _touch(self, touched: Sequence[Difference], moving: Mover) -> list[Change]:
        """Build tools go by a file's time. On a copy, a new time is a change like any other."""
        changes = []
        for path, source, seen, *_ in touched:
            left = moving.source.status(str(source))
            status = moving.target.status(seen) if seen else None
            if left and status and left.st_mtime_ns != status.st_mtime_ns:
                if self._is_copied(path):
                    changes.append(Change(path, source, moving.target.content_id(str(seen))))
                    continue
                # A new time would make an agent's program pass for the user's.
                if self.store.programs.is_agents(path):
                    continue
                with suppress(OSError), closing(moving.target.descriptor(path)) as file:
                    os.utime(file, ns=(left.st_atime_ns, left.st_mtime_ns))
        return changes

    def _is_copied(self, path: str) -> bool:
        return self.copy is not None and bool(below(path, self._places.workspace))

    def _apply(self, call_id: str, changes: Sequence[Change], *, move: bool) -> Applied:
        real = [change for change in changes if not self._is_copied(change.path)]
        applied = self.store.apply(call_id, real, move=move)
        if not self.copy or len(real) == len(changes):
            return applied
        copied = self.copy.apply([c for c in changes if self._is_copied(c.path)], move=move)
        refused = {**applied.refused, **copied.refused}
        return Applied((*applied.changed, *copied.changed), refused, applied.unlinked)

    def _notes(
        self, applied: Applied, dropped: Mapping[str, str], differences: Sequence[Difference]
    ) -> list[str]:
        reasons = {**dropped, **{path: f"it {why}" for path, why in applied.refused.items()}}
        # A new folder is not named besides the files in it.
        for path, source, *_ in differences:
            if source:
                reasons.pop(os.path.dirname(path), None)
        notes = [f"dropped the change to {line}" for line in self._by_reason(reasons)]
        if applied.unlinked:
            notes.append(f"other hard links to {self._listed(applied.unlinked)} did not change")
        return notes

    def _by_reason(self, reasons: Mapping[str, str]) -> list[str]:
        paths = defaultdict(list)
        for path, reason in reasons.items():
            paths[reason].append(path)
        return [f"{self._listed(each)}: {reason}" for reason, each in paths.items()]

    def _listed(self, paths: Iterable[str]) -> str:
        names = sorted(map(self._places.shown, paths))
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        shown = (name if name.isprintable() else json.dumps(name) for name in names[:_MOST_NAMED])
        return ", ".join(shown) + more
