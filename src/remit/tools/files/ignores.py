"""What git ignores. pathspec is imported only where there is an ignore file."""

import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from remit.core.repository import enclosing, locate
from remit.policy.paths import Places
from remit.policy.patterns import below
from remit.tools.files.opening import open_file, read_whole
from remit.workspace.stage.layers import Layer

_LARGEST = 1 << 20
_GROUP_NAME = re.compile(r"(?<!\\)\(\?P<\w+>")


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


def ignores_in(
    folder: str, places: Places, layers: Sequence[Layer] = (), *, repository: bool
) -> list[Ignore]:
    """The ignore files that `folder` itself holds, weakest first."""
    found = locate(folder) if repository else None
    files = [f"{found.shared}/info/exclude"] if found else []
    texts = (_text(file, layers) for file in (*files, os.path.join(folder, ".gitignore")))
    return [Ignore(folder, text) for text in texts if text]


def ignores_down_to(folder: str, places: Places, layers: Sequence[Layer] = ()) -> list[Ignore]:
    """The ignore files from the root of the repository down to `folder`, weakest first.

    This runs outside the sandbox, where all of them can be seen. Outside any repository, only
    those in the workspace count.
    """
    repository = enclosing(folder)
    top = repository.top if repository else places.workspace
    if (names := below(folder, top)) is None:
        top, names = folder, []
    steps = [os.path.join(top, *names[:count]) for count in range(len(names) + 1)]
    return [
        each for step in steps for each in ignores_in(step, places, layers, repository=step == top)
    ]


def in_force(ignores: Sequence[Ignore], folder: str, workspace: str) -> list[Ignore] | None:
    """Those of `ignores` that bind a search of `folder`, or None if `folder` is itself ignored.

    A repository that ignores the whole workspace has no say in it.
    """
    found: list[Ignore] = []
    step = "/"
    for name in folder.split("/"):
        step = os.path.join(step, name)
        if ignored(found, step, folder=True):
            if below(workspace, step) is None:
                return None
            found = []
        found += [ignore for ignore in ignores if ignore.folder == step]
    return found


def _text(path: str, layers: Sequence[Layer]) -> str:
    try:
        return read_whole(open_file(path, layers), _LARGEST).decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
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
