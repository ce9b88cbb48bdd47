"""What git ignores. pathspec is imported only where there is an ignore file."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from remit.core.repository import enclosing, locate
from remit.fs.nodes import Cursor

_LARGEST = 1 << 20
_GROUP_NAME = re.compile(r"(?<!\\)\(\?P<\w+>")

# Where the file at a path lies, if there is one. Pending changes can put it elsewhere.
Find = Callable[[str], str | None]


class Ignore(NamedTuple):
    """One ignore file, and the folder whose paths it governs."""

    folder: str
    text: str


def ignored(ignores: Sequence[Ignore], path: str, *, folder: bool) -> bool:
    """Whether git ignores `path`, given that it does not ignore the parent. Later files win."""
    for base, text in reversed(ignores):
        verdict = _compiled(text, folder)(path[len(base.rstrip("/")) + 1 :])
        if verdict is not None:
            return verdict
    return False


def ignores_in(folder: str, find: Find, *, repository: bool) -> list[Ignore]:
    """The ignore files that `folder` itself holds, weakest first."""
    found = locate(folder) if repository else None
    files = [os.path.realpath(f"{found.shared}/info/exclude")] if found else []
    texts = map(_text, (*files, find(os.path.join(folder, ".gitignore"))))
    return [Ignore(folder, text) for text in texts if text]


def ignores_down_to(folder: str, workspace: str, find: Find) -> list[Ignore]:
    """The ignore files from the root of the repository down to `folder`, weakest first.

    This runs outside the sandbox, where all of them can be seen. Outside any repository, only
    those in the workspace count.
    """
    repository = enclosing(folder)
    top, steps = repository.top if repository else workspace, [folder]
    while steps[0] != top and _holds(top, folder):
        steps.insert(0, os.path.dirname(steps[0]))
    return [each for step in steps for each in ignores_in(step, find, repository=step == steps[0])]


def in_force(ignores: Sequence[Ignore], folder: str, workspace: str) -> list[Ignore] | None:
    """Those of `ignores` that bind a search of `folder`, or None if `folder` is itself ignored.

    A repository that ignores the whole workspace has no say in it.
    """
    found: list[Ignore] = []
    step = "/"
    for name in folder.split("/"):
        step = os.path.join(step, name)
        if ignored(found, step, folder=True):
            if not _holds(step, workspace):
                return None
            found = []
        found += [ignore for ignore in ignores if ignore.folder == step]
    return found


class Ignores:
    """Which paths of a workspace git ignores, with a tool's caches counted among them."""

    def __init__(self, workspace: str, find: Find) -> None:
        self._workspace, self._find = workspace, find
        self._own, self._binding = cache(self._own_in), cache(self._binding_in)
        self._outermost = cache(self._outermost_of)

    def outermost(self, path: str, *, folder: bool) -> str | None:
        """The ignored folder that holds `path`, or `path` if only that is ignored, or None."""
        return self._outermost(path, folder)

    def is_cache(self, folder: str) -> bool:
        """Virtualenvs and build outputs ignore themselves too, so the name has to say so."""
        return "cache" in os.path.basename(folder) and self._is_made_by_tool(folder)

    def _is_made_by_tool(self, folder: str) -> bool:
        """Tools mark their folders with a .gitignore that ignores all of the folder."""
        lines = [line for each in self._own(folder) for line in each.text.splitlines()]
        ignores_itself = "*" in lines and not any(line.startswith("!") for line in lines)
        return ignores_itself or os.path.basename(folder) == "__pycache__"

    def _outermost_of(self, path: str, folder: bool) -> str | None:
        if path == self._workspace or not _holds(self._workspace, path):
            return None
        if above := self._outermost(parent := os.path.dirname(path), True):
            return above
        is_ignored = ignored(self._binding(parent), path, folder=folder)
        return path if is_ignored or (folder and self._is_made_by_tool(path)) else None

    def _binding_in(self, folder: str) -> list[Ignore]:
        if folder == self._workspace:
            return in_force(ignores_down_to(folder, folder, self._find), folder, folder) or []
        is_repository = os.path.lexists(f"{folder}/.git")
        return ([] if is_repository else self._binding(os.path.dirname(folder))) + self._own(folder)

    def _own_in(self, folder: str) -> list[Ignore]:
        return ignores_in(folder, self._find, repository=True)


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _text(file: str | None) -> str:
    if file and os.path.isfile(file):
        with suppress(OSError), Cursor() as cursor, cursor.open(file) as opened:
            return opened.read(_LARGEST).decode("utf-8-sig", "surrogateescape")
    return ""


@lru_cache(maxsize=512)
def _compiled(text: str, folder: bool) -> Callable[[str], bool | None]:
    """A function from a relative path to the verdict of the last line that names that path.

    Git judges each level alone: `!src/` does not bring back `src/a.log`. So a match must cover
    the whole path, although pathspec's expressions also match the start of a longer one.
    """
    lines = [line.removesuffix("\r") for line in text.split("\n")]
    rules = [rule for line in reversed(lines) if (rule := _rule(line, folder))]
    any_name = re.compile("|".join(rule.source for rule in rules if rule.by_name) or "(?!)", re.S)
    any_path = re.compile("|".join(r.source for r in rules if not r.by_name) or "(?!)", re.S)

    def verdict(path: str) -> bool | None:
        name = path.rpartition("/")[2]
        if any_name.fullmatch(name) or any_path.fullmatch(path):
            for rule in rules:
                if re.fullmatch(rule.source, name if rule.by_name else path, re.S):
                    return rule.ignores
        return None

    return verdict


class _Rule(NamedTuple):
    source: str
    by_name: bool
    ignores: bool


def _rule(line: str, folder: bool) -> _Rule | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    line = line if line.endswith("\\ ") else line.rstrip(" ")
    if line.startswith("#") or (line.endswith("/") and not folder):
        return None
    glob = line.removeprefix("!").removesuffix("/")
    anchored = "/" + glob.removeprefix("/") + ("/*" if glob.rpartition("/")[2] == "**" else "")
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex(anchored)
        if source is None:
            return None
        source = ".+" if source == "." else _GROUP_NAME.sub("(?:", source)
        re.compile(source)
    except (ValueError, re.error):
        return None
    return _Rule(source, "/" not in glob, not line.startswith("!"))
