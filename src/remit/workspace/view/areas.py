"""The folders that are put on the stage: the workspace, and those outside it that may change."""

import os
from collections.abc import Iterable, Iterator

from remit.policy import patterns
from remit.policy.patterns import below, is_literal
from remit.sandbox.system import outermost, system_paths
from remit.workspace.view.scopes import Scopes, top_of

KERNEL = ("/proc", "/sys", "/dev")


def areas_of(scopes: Scopes) -> tuple[str, ...]:
    """None of them holds another."""
    writing = scopes.writing
    tops = [os.path.dirname(path) if os.path.isfile(path) else path for path in scopes.scratch]
    for rule in writing.allow:
        top, pattern = top_of(writing, rule), patterns.parse(rule.scope or ".")
        names_a_file = all(map(is_literal, pattern.segments)) and not pattern.folders_only
        tops.append(os.path.dirname(top) if names_a_file and not os.path.isdir(top) else top)
    found = [area for top in tops for area in _mountable(_existing(top, scopes))]
    return tuple(outermost([writing.places.workspace, *found]))


def _existing(top: str, scopes: Scopes) -> str:
    """A folder that does not exist can be mounted only where nothing else is to be seen."""
    folder = top
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    inside = below(top, scopes.reading.places.workspace) is not None
    return folder if inside or scopes.reading.allows(folder, folder=True) else top


def _mountable(top: str) -> Iterator[str]:
    if top == "/":
        fixed = {path.split("/")[1] for path in (*KERNEL, *system_paths())}
        folders = (f"/{name}" for name in os.listdir("/") if name not in fixed)
        yield from (path for path in folders if os.path.isdir(path) and not os.path.islink(path))
    elif os.path.realpath(top) == top and top not in KERNEL:
        yield top


def ways_to(paths: Iterable[str]) -> dict[str, set[str]]:
    """For each folder above one of `paths`, the names that lead on."""
    ways: dict[str, set[str]] = {}
    for path in paths:
        is_known = path == "/"
        while not is_known:
            path, _, name = path.rpartition("/")
            is_known = not path or path in ways
            ways.setdefault(path or "/", set()).add(name)
    return ways
