"""The one form of changes that have not reached the real files: a layer over them, in a folder.

What stays on a stage, what waits for approval and what is on a private copy are all this. A layer
changes through the store, in the same transaction as any real files.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from remit.fs.nodes import Cursor, Mover, Stamp, mover
from remit.workspace.changes import Change
from remit.workspace.changes.records import numbered
from remit.workspace.changes.spellings import contested
from remit.workspace.stage.layers import Layer, in_folder, locate, mode_of, names_in

# For a change, what the layers below have at its path, as a change that would put it back.
Original = Callable[[Change], Change | None]


class Pending:
    """Changes below `top`. Its `layer` has their files and what each path held before, `git` the
    changes to repositories that go with them, and `facts` all else that its owner knows."""

    FACTS = "pending.json"

    def __init__(self, folder: str, top: str = "/") -> None:
        self.folder, self.layer = folder, in_folder(top, folder)

    @property
    def git(self) -> list[str]:
        """A folder for each change to a repository, oldest first."""
        return numbered(f"{self.folder}/git")

    def facts(self) -> dict[str, Any]:
        with open(f"{self.folder}/{self.FACTS}") as file:
            return dict(json.load(file))

    def note(self, **facts: object) -> None:
        path = f"{self.folder}/{self.FACTS}"
        known = self.facts() if os.path.exists(path) else {}
        with open(unfinished := f"{path}.unfinished", "w") as file:
            json.dump(known | facts, file)
        os.rename(unfinished, path)

    def changes(self) -> list[Change]:
        """What applying it does. Each expects the content that its author began with, so a file
        that was only touched since is no conflict."""
        with mover() as moving:
            return list(self._inside(self.layer.top.rstrip("/"), moving))

    def _inside(
        self, folder: str, moving: Mover, has_new: bool = True, has_old: bool = True
    ) -> Iterator[Change]:
        """It goes by each side's listing, since a disk that ignores case finds either name."""
        layer = self.layer
        news = set(names_in(layer.file(folder)) if has_new else ())
        olds = set(names_in(layer.former(folder)) if has_old else ())
        respelt = contested(f"/{name}" for name in news | olds)
        for name in sorted(news | olds):
            path = f"{folder}/{name}"
            new, old = layer.file(path), layer.former(path)
            status = moving.source.status(new) if name in news else None
            was = moving.target.content_id(old) if name in olds else None
            mode = status.st_mode if status else 0
            is_on_the_way = stat.S_ISDIR(mode) and not was and stat.S_ISDIR(mode_of(path))
            is_same = status and was and moving.is_same(new, old)
            if not is_same and not (is_on_the_way and name not in respelt):
                yield Change(path, new if status else None, was, mode)
            if stat.S_ISDIR(mode) or was == "folder":
                yield from self._inside(path, moving, bool(status), bool(was))

    def edits(
        self,
        changes: Iterable[Change],
        lower: Sequence[Layer] = (),
        git: Sequence[str] = (),
        original: Original | None = None,
    ) -> list[Change]:
        """The private changes by which the store puts sifted `changes`, and `git`, on this layer.

        `lower` lie between it and the real files.
        """
        layer, wanted, done = self.layer, dict[str, Change](), set[str]()
        for folder in (layer.files, layer.before):
            os.makedirs(folder, mode=0o700, exist_ok=True)

        def lead_to(path: str, side: Callable[[str], str]) -> None:
            """An overlay shows the mode of these folders in place of the real ones'."""
            for folder in _above(path, layer.top):
                if (way := side(folder)) in done:
                    return
                done.add(way)
                if not stat.S_ISDIR(wanted[way].mode if way in wanted else mode_of(way)):
                    mode = mode_of(locate(lower, folder) or "")
                    mode = mode if stat.S_ISDIR(mode) else stat.S_IFDIR | 0o755
                    wanted[way] = Change(way, b"", None, mode)

        # The paths that are no folder on this layer, so that it has nothing below them.
        closed, original = set[str](), original or self._original(lower)
        for change in sorted(changes):
            path, was = change.path, original(change)
            wanted[layer.file(path)] = change
            if was and (change.source is None or not mode_of(layer.former(path))):
                wanted[layer.former(path)] = was
                lead_to(path, layer.former)
            elif not was and change.source is None:
                wanted[layer.former(path)] = change
            if was or change.source is not None:
                if not any(folder in closed for folder in _above(path, layer.top)):
                    lead_to(path, layer.file)
                closed.update([] if stat.S_ISDIR(change.mode) else [path])
        for number, folder in enumerate(git, len(self.git)):
            for parent, _, names in os.walk(folder):
                for source in (parent, *(f"{parent}/{name}" for name in names)):
                    place = f"{self.folder}/git/{number}{source.removeprefix(folder)}"
                    wanted[place] = Change(place, source, None, mode_of(source))
        with Cursor() as cursor:
            cursor.tell_apart(contested(wanted))
            return [edit for each in wanted.items() if (edit := _edit(*each, cursor))]

    def _original(self, lower: Sequence[Layer]) -> Original:
        def original(change: Change) -> Change | None:
            path, former = change.path, self.layer.former(change.path)
            if mode := mode_of(former):
                return Change(path, former, None, mode)
            place, effect = locate(lower, path), self.layer.effect(path)
            mode = mode_of(place) if place and change.expected else 0
            is_seen = effect == "passes" or (effect == "adds" and stat.S_ISDIR(mode))
            return Change(path, place, None, mode) if mode and is_seen else None

        return original


def _above(path: str, top: str) -> Iterator[str]:
    while len(path := os.path.dirname(path)) > len(top):
        yield path


def _edit(place: str, change: Change, cursor: Cursor) -> Change | None:
    """`change`, made to `place` instead. A layer's folders always stay open to their owner."""
    status = cursor.status(place)
    mode = change.mode | 0o700 if stat.S_ISDIR(change.mode) else change.mode
    if status and stat.S_ISDIR(mode):
        is_made = status.st_mode == mode
    else:
        is_made = change.source == place and not change.mtime_ns
    if is_made or (change.source is None and not status):
        return None
    return change._replace(path=place, expected=status and Stamp.of(status), mode=mode)
