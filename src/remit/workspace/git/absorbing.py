"""A submodule's stand-in that git has moved into the git folder of the repository around it.

A stand-in is a folder, where a real submodule has a file that names one. Git "absorbs" such a
folder before it first updates a submodule by itself, as `git switch` does under
`submodule.recurse`. The real repository needs no such move, so only what else changed counts.
"""

import filecmp
import os
import re
from collections.abc import Mapping

from remit.workspace.git.source import content_of, put
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.view import Left

_POINTER = re.compile(r"gitdir: (.+)\n?")
_INSIDE = re.compile(r"(worktrees/[^/]+/)?modules/")
# With this setting, the moved folder names its work tree.
_WAY_BACK = re.compile(rb"^\tworktree = \.\./.*\n", re.MULTILINE)


def moved_back(stand_ins: Mapping[str, StandIn], left: Left, scratch: str) -> Left:
    """`left`, as if each such stand-in had stayed in its place."""
    found = {path: dict(files) for path, files in left.items()}
    targets = {path: to for path, files in left.items() if (to := _target(path, files.get("")))}
    # The folder of a submodule's own submodule lies within the former's, so it is taken out first.
    for number, path in enumerate(sorted(targets, key=targets.__getitem__, reverse=True)):
        around = (each for each in left if _INSIDE.match(os.path.relpath(targets[path], each)))
        if outer := next(around, None):
            start = f"{os.path.relpath(targets[path], outer)}/"
            names = [name for name in found[outer] if name.startswith(start)]
            files = {name.removeprefix(start): found[outer].pop(name) for name in names}
            if settings := files.get("config"):
                files["config"] = plain = f"{scratch}/config-{number}"
                put(plain, _WAY_BACK.sub(b"", content_of(settings), count=1))
            found[path] = _differing(stand_ins[path].folder, files)
    return {path: files for path, files in found.items() if files}


def _target(path: str, file: str | None) -> str | None:
    """The folder that `file` names, which the command left in the place of the stand-in."""
    pointer = _POINTER.fullmatch(os.fsdecode(content_of(file, 4096))) if file else None
    return os.path.normpath(os.path.join(path, "..", pointer[1])) if pointer else None


def _differing(given: str, files: Mapping[str, str | None]) -> dict[str, str | None]:
    """Those of `files` that the folder `given` does not have, and None for those that are gone."""

    def is_same(name: str, place: str | None) -> bool:
        if name not in gone:
            return False
        if os.path.islink(old := f"{given}/{name}"):
            return name in files and not place
        if not place:
            return os.path.isdir(old)
        return os.path.isfile(old) and filecmp.cmp(old, place, shallow=False)

    # No link is followed, since one may lead to files that the command cannot see.
    paths = (f"{top}/{name}" for top, folders, plain in os.walk(given) for name in folders + plain)
    gone = dict.fromkeys(os.path.relpath(path, given) for path in paths)
    return {name: place for name, place in {**gone, **files}.items() if not is_same(name, place)}
