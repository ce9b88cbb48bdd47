"""What is asked of the store, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from remit.core.errors import RemitError
from remit.fs.nodes import Stamp

# Why a change meets someone else's work. Each follows a file's name.
CHANGED = "was changed by someone else meanwhile"
DELETED = "was deleted by someone else meanwhile"
IN_USE = "is open for writing in another program"


class ChangeError(RemitError):
    """Nothing was changed."""


class Change(NamedTuple):
    """One file, link or folder. Both paths are absolute, with no link on the way.

    `source` is where the new node lies, or a file's content, or None to delete. A folder gives only
    its mode: what it holds is listed separately. A file whose source is its own path gets only a
    new time. `expected` is what the author saw at `path`: a stamp, a `content_id`, or None.

    `mode` and `mtime_ns` are the source's, unless they are given. A mode with no permissions leaves
    those to the umask. With `move`, the source may be taken away. Files with one `twin`
    become hard links to each other, and to the file at that path if it has their content.
    """

    path: str
    source: str | bytes | None
    expected: Stamp | str | None
    mode: int = 0
    mtime_ns: int | None = None
    move: bool = False
    twin: str = ""


class Landed(NamedTuple):
    """What changes to git come to: `git` has lines such as "committed abc1234 on main", and
    `committed` the files that their commits change."""

    git: tuple[str, ...] = ()
    committed: tuple[str, ...] = ()

    @classmethod
    def of(cls, folders: Sequence[str]) -> Self:
        if not folders:
            return cls()
        from remit.workspace.git.change import GitChange

        changes = [*map(GitChange.load, folders)]
        paths = {f"{each.repository.top}/{name}" for each in changes for name in each.paths}
        return cls(tuple(line for each in changes for line in each.told), tuple(sorted(paths)))


class Applied(NamedTuple):
    """`changed` lists files, links and empty folders. A reason in `refused` follows the name.

    Each of `unlinked` had other hard links, which keep the old content.
    """

    changed: tuple[str, ...]
    refused: Mapping[str, str]
    unlinked: tuple[str, ...] = ()
    landed: Landed = Landed()
