"""Files outside `.git` that can make the user's own git run a program.

A shell's prompt and an editor run git all the time, so a person must see each change to these.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePath

from remit.core.repository import Repository, locate
from remit.fs.links import route
from remit.policy.paths import GIT, Places
from remit.policy.patterns import below, fold
from remit.workspace.git.run import GitError
from remit.workspace.git.settings import Setting, effective, storage
from remit.workspace.git.source import SUBMODULE, content_of, opened

_INCLUDE = re.compile(r"include(if\..*)?\.path", re.DOTALL)
# Git runs these commands for `status`, `diff` and `merge`.
_RUN_BY_ITSELF = re.compile(
    r"core\.fsmonitor|diff\.external|(filter|diff|merge)\..+"
    r"\.(clean|smudge|process|textconv|command|driver)"
)
_PART = re.compile(r"(.*?)/(HEAD|config|commondir|hooks(/[^/.]+)?)", re.DOTALL | re.IGNORECASE)
# The lines that `git init --bare` and `git clone --bare` write, and others as harmless.
_HARMLESS = re.compile(
    rb'\s*(\[(core|extensions|receive|remote "\w+")\]|(repositoryformatversion|filemode|bare'
    rb"|symlinks|ignorecase|precomposeunicode|logallrefupdates|sharedrepository|objectformat"
    rb"|refstorage|deny\w+|url|fetch|mirror|tagopt) = (?!.*::)[\w@:/.+*~ -]*)?",
    re.IGNORECASE,
)
_LONGEST_SETTINGS = 4096


def with_obeyed(places: Places) -> Places:
    """`places`, with the hooks and settings files of its repositories and their submodules.

    Every repository around the workspace counts, since a command can begin a nearer one.
    """
    around = filter(
        None, map(locate, (places.workspace, *map(str, PurePath(places.workspace).parents)))
    )
    paths = (path for each in around for path in _with_submodules(each, places.home))
    found = {step for path in paths for step in route(path)}
    outside = (p for p in found if GIT not in p.split("/") and below(places.workspace, p) is None)
    return places._replace(obeyed=tuple(sorted(outside)))


class OtherRepositories:
    """Those that `with_obeyed` leaves out, such as a clone in the workspace.

    Finding all of them would take a search, so each is looked into when one of its files changes.
    """

    def __init__(self, places: Places) -> None:
        self._places, self._around = places, cache(self._obeyed_around)

    def obeying(self, path: str) -> str | None:
        """The folder of one that runs `path`, or takes settings from it."""
        for place, top in self._around(os.path.dirname(path)).items():
            if below(fold(path), fold(place)) is not None:
                return top
        return None

    def _obeyed_around(self, folder: str) -> dict[str, str]:
        places, own = self._places, {}
        if below(places.workspace, folder) is not None:
            return {}
        if repository := locate(folder):
            with suppress(GitError):
                paths = _obeyed(repository, effective(repository, places.home), places.home)
                steps = {step for path in paths for step in route(path)} - {*places.obeyed}
                own = {step: folder for step in steps if step != folder}
        return self._around(os.path.dirname(folder)) | own


def _with_submodules(repository: Repository, home: str) -> Iterator[str]:
    # Settings that git cannot read make it run nothing.
    with suppress(GitError):
        settings = effective(repository, home)
        yield from _obeyed(repository, settings, home)
        for submodule in _submodules(repository, settings):
            yield from _with_submodules(submodule, home)


def _submodules(repository: Repository, settings: Sequence[Setting]) -> list[Repository]:
    """Git finds them by the index, whatever `.gitmodules` says. Most repositories have none."""
    if not any(map(os.path.exists, (f"{repository.top}/.gitmodules", f"{repository.own}/modules"))):
        return []
    with opened(repository, storage({key: value for key, value, _ in settings})) as source:
        source.copy_index()
        listed = source.git("ls-files", "--stage", "-z").split("\0")
    names = {line.partition("\t")[2] for line in listed if line.startswith(SUBMODULE)}
    tops = (os.path.join(repository.top, name) for name in names)
    # Git follows no link to a submodule.
    return [*filter(None, (locate(top) for top in tops if os.path.realpath(top) == top))]


def _obeyed(repository: Repository, settings: Sequence[Setting], home: str) -> Iterator[str]:
    hooks = f"{repository.shared}/hooks"
    for key, value, file in settings:
        path = home + value[1:] if value.startswith("~/") else value
        if _INCLUDE.fullmatch(key):
            yield os.path.join(os.path.dirname(file) or "/", path)
        elif key == "core.hookspath":
            hooks = os.path.join(repository.top, path).rstrip("/")
        elif _RUN_BY_ITSELF.fullmatch(key):
            # A placeholder such as `%f` is one word, so that it does not name a file `f`.
            words = re.findall(r"[%\w./-]+", path)
            yield from filter(os.path.isfile, (os.path.join(repository.top, w) for w in words))
    yield hooks
    # Husky's hooks lie in `.husky/_`, and each runs the file of its name in the folder above.
    if os.path.basename(hooks) == "_":
        yield os.path.dirname(hooks)
    # A hook may be a link to a script of the project.
    yield from filter(os.path.isfile, (f"{hooks}/{name}" for name in _hooks_in(hooks)))


def planted_repository(path: str, versions: Callable[[str], Sequence[str]]) -> str | None:
    """The folder that git would take for a repository with programs to run, if `path` is its part.

    Git does so for whoever enters that folder, whatever its name. `versions` gives the places at
    which a path's present content and its new content lie.
    """
    if not (part := _PART.fullmatch(path)) or not versions(f"{part[1]}/HEAD"):
        return None
    folder = part[1]
    names_programs = (
        versions(f"{folder}/commondir")
        or not all(map(_is_harmless, versions(f"{folder}/config")))
        or any(os.path.islink(each) or _hooks_in(each) for each in versions(f"{folder}/hooks"))
        or part[3]
    )
    return folder if names_programs else None


def _is_harmless(settings: str) -> bool:
    text = content_of(settings, _LONGEST_SETTINGS)
    return 0 < len(text) < _LONGEST_SETTINGS and all(map(_HARMLESS.fullmatch, text.split(b"\n")))


def _hooks_in(folder: str) -> list[str]:
    """No hook has a dot in its name."""
    with suppress(OSError):
        return [name for name in os.listdir(folder) if re.fullmatch(r"[\w-]+", name)]
    return []
