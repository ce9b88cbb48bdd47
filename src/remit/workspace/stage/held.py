"""A command's changes while they wait for approval, which may come in another process."""

import json
import os
import stat
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from remit.fs.nodes import Cursor, Mover
from remit.sandbox.errors import SandboxError
from remit.workspace.changes import Change, ChangeError, render
from remit.workspace.stage.editing import take
from remit.workspace.stage.layers import Layer, locate
from remit.workspace.stage.patches import left_out
from remit.workspace.stage.sorting import Sorting
from remit.workspace.stage.view import View


class Waiting(NamedTuple):
    """`gated` are the paths for which `changes` wait, and `patch` is what a person is shown."""

    changes: Sequence[Change]
    gated: Sequence[str]
    patch: str


def hold(sorting: Sorting, view: View, home: str, mover: Mover) -> str:
    """Put the changes aside in a new folder of `home`, and return its name."""
    os.makedirs(home, mode=0o700, exist_ok=True)
    folder, changes = tempfile.mkdtemp(dir=home), []
    patch = _patch(sorting, view)
    for number, (path, source, expected) in enumerate(sorting.changes):
        place, real = f"{folder}/{number}", locate(view.survey.copy, path)
        status = mover.source.status(source) if isinstance(source, str) else None
        if status and stat.S_ISDIR(status.st_mode):
            mover.target.mkdir(place)
            mover.target.chmod(place, status.st_mode)
        elif status:
            take(mover, str(source), place, move=True)
        # By content, so that a file which is only touched during the wait is no conflict.
        before = mover.target.content_id(real) if real and expected else None
        changes.append([path, str(number) if status else None, before])
    with open(f"{folder}/held.json", "w") as file:
        json.dump({"changes": changes, "gated": [*sorting.gated], "patch": patch}, file)
    return os.path.basename(folder)


def waiting(folder: str) -> Waiting:
    try:
        with open(f"{folder}/held.json") as file:
            held = json.load(file)
    except OSError:
        raise SandboxError(
            f"the command's changes are gone from {folder}; a run must resume with the REMIT_HOME "
            "that it began with"
        ) from None
    changes = [Change(path, n and f"{folder}/{n}", before) for path, n, before in held["changes"]]
    return Waiting(changes, held["gated"], held["patch"])


def overtaken(changes: Sequence[Change], copy: Sequence[Layer]) -> list[str]:
    """The paths that now hold neither what the patch showed nor what it makes of them."""
    found = []
    with Cursor() as real, Cursor() as sources:
        for path, source, expected in changes:
            now = real.content_id(place) if (place := locate(copy, path)) else None
            if now != expected and now != (source and sources.content_id(str(source))):
                found.append(path)
    return found


def _patch(sorting: Sorting, view: View) -> str:
    """What git ignores is only named, and so is all else if the patch would be too large."""
    places, files = view.survey.places, {}
    for path, source, expected in sorting.changes:
        old = locate(view.survey.copy, path) if expected else None
        name = places.shown(path).lstrip("/")
        files[path] = (name, old, source if isinstance(source, str) else None)
    others = [path for path in files if path not in sorting.gated]
    ignored = {path: sorting.ignores.outermost(path, folder=False) for path in others}
    for named in (ignored, {path: ignored[path] or path for path in others}):
        names = {places.shown(top) for top in named.values() if top}
        try:
            shown = render(file for path, file in files.items() if not named.get(path))
        except ChangeError:
            continue
        return left_out("Changed as well, and not shown", names) + shown
    return left_out("Changed, and cannot be shown", map(places.shown, [*sorting.gated, *names]))
