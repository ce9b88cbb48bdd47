"""Git's files in a command's home: the user's global settings, hooks and rules for ignoring.

They serve the repositories that have no stand-in, such as one that the command has just begun.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from tempfile import TemporaryDirectory

from remit.policy.paths import TEMP_PREFIX, PathPolicy, Places
from remit.workspace.git.carried import TEMPLATE, Carrier
from remit.workspace.git.settings import (
    SIGNING,
    Setting,
    as_file,
    for_new_repository,
    included,
    shown,
    without_credentials,
)
from remit.workspace.git.source import content_of, put

_FOLDER = "/.config/git"
# These turn addresses into those of SSH, which has no key here.
_TO_SSH = re.compile(r"url\.(?!https?:).*")
# Only the command's own git can tell whether these hold.
_CONDITIONAL = re.compile(r"includeif\.(onbranch|hasconfig|gitdir|gitdir/i):")
_BY_FOLDER = re.compile(r"(includeif\.gitdir(?:/i)?:)(.*)\.path", re.DOTALL)


class Executable(bytes):
    """The content of a file that may be run."""


def home_files(reading: PathPolicy, writing: PathPolicy) -> dict[str, str | bytes]:
    """By path in the home, a link's target or a file's content."""
    places = reading.places
    users = list(_for_inner_folders(for_new_repository(places.workspace, places.home), places))
    with TemporaryDirectory(prefix=TEMP_PREFIX) as scratch:
        _write(users, reading, writing, folder := os.path.realpath(scratch))
        return {_FOLDER + path.removeprefix(folder): entry for path, entry in _entries(folder)}


def _for_inner_folders(users: Sequence[Setting], places: Places) -> Iterator[Setting]:
    """Keep an `includeIf gitdir:` only if it may cover a folder in the workspace and has not been
    followed already. The user's settings for other projects stay out."""
    for setting, following in zip_longest(users, users[1:]):
        if not (found := _BY_FOLDER.fullmatch(setting.key)):
            yield setting
            continue
        kind, pattern = found.groups()
        for start, folder in (("~/", places.home), ("./", os.path.dirname(setting.file))):
            if pattern.startswith(start):
                pattern = os.path.realpath(folder) + pattern[1:]
        fixed, *wild = re.split(r"[*?[]", pattern.lower() if "/i" in kind else pattern)
        top = f"{places.workspace.lower() if '/i' in kind else places.workspace}/"
        may_cover = pattern[:1] != "/" or fixed.startswith(top) or (wild and top.startswith(fixed))
        if may_cover and included(setting, places.home)[:1] != [following]:
            # Without its first slash, it also matches on a mirror of the workspace.
            yield setting._replace(key=f"{kind}{pattern.lstrip('/')}.path")


def _write(
    users: Sequence[Setting], reading: PathPolicy, writing: PathPolicy, top: str, inner: str = ""
) -> None:
    """Fill the folder `top`, or for the settings of one `includeIf` its folder `inner`."""
    places, folder = reading.places, top + inner
    carrying = Carrier(None, reading, writing, folder).carry_global(users, f"~{_FOLDER}{inner}")
    # The carrier's defaults have no file. In an `includeIf`, they would cover the user's values.
    carried = [s for s in carrying if not _TO_SSH.match(s.key) and (s.file or not inner)]
    settings = list[tuple[str, str]]()
    for is_conditional, group in groupby(carried, lambda s: bool(_CONDITIONAL.match(s.key))):
        if not is_conditional:
            plain = list(group)
            settings += (*shown(plain), *((s.key, s.value) for s in plain if s.key == TEMPLATE))
        for each in group if is_conditional and not inner else ():
            name = f"if-{len(settings)}"
            _write(included(each, places.home), reading, writing, top, f"/{name}")
            condition = without_credentials(each.key.removesuffix(".path"))
            settings.append((f"{condition}.path", f"{name}/config"))
    # A project's tests commit in $TMPDIR, and must not fail there for want of a key.
    if signing := [each for each in settings if SIGNING.fullmatch(each[0])]:
        inside = re.sub(r"[^\w/.-]", "*", places.workspace.lstrip("/"))
        settings = [each for each in settings if each not in signing]
        settings.insert(0, (f"includeif.gitdir:{inside}/.path", "signing"))
        put(f"{folder}/signing", as_file(signing))
    put(f"{folder}/config", as_file(settings))


def _entries(folder: str) -> Iterator[tuple[str, str | bytes]]:
    for path in (f"{folder}/{name}" for name in os.listdir(folder)):
        if os.path.islink(path):
            yield path, os.readlink(path)
        elif os.path.isdir(path):
            yield from _entries(path)
        else:
            yield path, (Executable if os.access(path, os.X_OK) else bytes)(content_of(path))
