"""What is asked of the store, and what it answers."""

from collections.abc import Mapping
from typing import NamedTuple

from remit.core.errors import RemitError
from remit.fs.nodes import Stamp


class ChangeError(RemitError):
    """Nothing was changed."""


class Change(NamedTuple):
    """One file, link or folder. Both paths are absolute, with no link on the way.

    `source` is where the new node lies, or a file's content, or None to delete. A folder gives only
    its mode: what it holds is listed separately. `expected` is what the author saw at `path`: a
    stamp, a `content_id`, or None for nothing.
    """

    path: str
    source: str | bytes | None
    expected: Stamp | str | None


class Applied(NamedTuple):
    """`changed` lists files, links and empty folders. A reason in `refused` follows the name.

    Each of `unlinked` had other hard links, which keep the old content.
    """

    changed: tuple[str, ...]
    refused: Mapping[str, str]
    unlinked: tuple[str, ...] = ()
