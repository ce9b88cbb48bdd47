"""Where a work tree keeps its git folders. File workers import this, so it runs no program."""

import os
from typing import NamedTuple


class Repository(NamedTuple):
    """`own` has the HEAD and index of the work tree at `top`. All worktrees use `shared`."""

    top: str
    own: str
    shared: str

    @property
    def is_bare(self) -> bool:
        return self.top == self.own


def locate(folder: str) -> Repository | None:
    """The repository whose work tree begins at `folder`."""
    own = os.path.join(folder, ".git")
    # In a worktree or a submodule, `.git` is a file that names the real folder.
    if pointer := _line(own).removeprefix("gitdir:").strip():
        own = os.path.join(folder, pointer)
    if not os.path.isfile(f"{own}/HEAD"):
        return None
    shared = os.path.join(own, _line(f"{own}/commondir"))
    return Repository(folder, os.path.realpath(own), os.path.realpath(shared))


def is_bare(folder: str) -> bool:
    """Whether git would take `folder` itself for a repository's own."""
    return os.path.isfile(f"{folder}/HEAD") and all(
        os.path.isdir(f"{folder}/{name}") for name in ("objects", "refs")
    )


def enclosing(folder: str) -> Repository | None:
    """The nearest repository that begins at `folder` or above it."""
    while not (found := locate(folder)) and folder != "/":
        folder = os.path.dirname(folder)
    return found


def is_worktree(repository: Repository) -> bool:
    """Whether the repository that a `.git` file names lists that file as one of its worktrees."""
    listed = os.path.join(repository.own, _line(f"{repository.own}/gitdir"))
    is_its_own = os.path.dirname(repository.own) == f"{repository.shared}/worktrees"
    return is_its_own and os.path.realpath(listed) == os.path.join(repository.top, ".git")


def worktrees(repository: Repository) -> list[str]:
    """The tops of the work trees that were added to the repository."""
    try:
        names = sorted(os.listdir(folder := f"{repository.shared}/worktrees"))
    except OSError:
        return []
    listed = ((name, _line(f"{folder}/{name}/gitdir")) for name in names)
    files = (os.path.join(folder, name, file) for name, file in listed if file)
    return [os.path.realpath(os.path.dirname(file)) for file in files]


def _line(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(4096)).replace("\0", "").strip()
    except OSError:
        return ""
