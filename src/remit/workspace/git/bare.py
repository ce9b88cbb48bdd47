"""Bare repositories in the workspace. One with something to hide is treated as a `.git` is."""

import os
from contextlib import suppress

from remit.core.repository import Repository, enclosing
from remit.policy.paths import PathPolicy
from remit.workspace.git.run import GitError, git
from remit.workspace.git.settings import in_file, storage
from remit.workspace.git.source import opened

# What `is_guarded` goes by, besides the folder's own listing.
TELLING = ("config", "packed-refs", "refs/heads", "refs/tags")
_PLAIN = ("core.", "extensions.", "receive.")
_NAMES = ("log", "--all", "--name-only", "--format=", "--diff-merges=first-parent", "-z")


def is_guarded(folder: str, reading: PathPolicy) -> bool:
    """A project's own fixtures stay plain files, and so does what `git init --bare` has made."""
    with suppress(GitError):
        around = enclosing(os.path.dirname(folder))
        if around and git(around.top, "ls-files", "--", f":(literal){folder}/HEAD"):
            return False
    if not (repository := sound_bare(folder)):
        return True
    try:
        settings = in_file(f"{folder}/config")
        if not all(key.startswith(_PLAIN) for key in settings):
            return True
        with opened(repository, storage(settings)) as source:
            names = set(source.git(*_NAMES).split("\0")) - {""}
    except GitError:
        return True
    return not all(reading.allows(f"{folder}/{name}") for name in names)


def sound_bare(folder: str) -> Repository | None:
    """An agent may have made it, so nothing in it may lead git to another repository's objects."""
    for parent, folders, files in os.walk(folder):
        if any(os.path.islink(f"{parent}/{name}") for name in (*folders, *files)):
            return None
    pointers = ("commondir", "objects/info/alternates")
    is_sound = os.path.isfile(f"{folder}/HEAD") and not any(
        os.path.exists(f"{folder}/{name}") for name in pointers
    )
    return Repository(folder, folder, folder) if is_sound else None
