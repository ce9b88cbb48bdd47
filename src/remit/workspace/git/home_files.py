"""Git's files in a command's home: the user's global settings, hooks and rules for ignoring.

They serve the repositories that have no stand-in, such as one that the command has just begun.
"""

import os
import re
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from remit.policy.paths import TEMP_PREFIX, PathPolicy
from remit.workspace.git.carried import TEMPLATE, Carrier
from remit.workspace.git.settings import SIGNING, as_file, for_new_repository, shown
from remit.workspace.git.source import content_of, put

_FOLDER = "/.config/git"
# These turn addresses into those of SSH, which has no key here.
_TO_SSH = re.compile(r"url\.(?!https?:).*")


class Executable(bytes):
    """The content of a file that may be run."""


def home_files(reading: PathPolicy, writing: PathPolicy) -> dict[str, str | bytes]:
    """By path in the home, a link's target or a file's content."""
    places = reading.places
    users = for_new_repository(places.workspace, places.home)
    with TemporaryDirectory(prefix=TEMP_PREFIX) as scratch:
        carrier = Carrier(None, reading, writing, folder := os.path.realpath(scratch))
        carried = [
            s for s in carrier.carry_global(users, f"~{_FOLDER}") if not _TO_SSH.match(s.key)
        ]
        settings = [*shown(carried), *((s.key, s.value) for s in carried if s.key == TEMPLATE)]
        # A project's tests commit in $TMPDIR, and must not fail there for want of a key.
        if signing := [each for each in settings if SIGNING.fullmatch(each[0])]:
            inside = re.sub(r"[^\w/.-]", "*", places.workspace.lstrip("/"))
            settings = [each for each in settings if each not in signing]
            settings.append((f"includeif.gitdir:{inside}/.path", "signing"))
            put(f"{folder}/signing", as_file(signing))
        put(f"{folder}/config", as_file(settings))
        return {_FOLDER + path.removeprefix(folder): entry for path, entry in _entries(folder)}


def _entries(folder: str) -> Iterator[tuple[str, str | bytes]]:
    for path in (f"{folder}/{name}" for name in os.listdir(folder)):
        if os.path.islink(path):
            yield path, os.readlink(path)
        elif os.path.isdir(path):
            yield from _entries(path)
        else:
            yield path, (Executable if os.access(path, os.X_OK) else bytes)(content_of(path))
