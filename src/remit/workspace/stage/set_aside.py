"""Noticing unstaged edits that pre-commit or lint-staged has set aside and not put back.

Each saves them as a patch, and reads that only to restore them. The patch stays afterwards, so the
time of the last read is what tells. pre-commit's lies in its cache, named after its process.
"""

import codecs
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

from remit.fs.nodes import Cursor

_CACHE = ".cache/pre-commit"
_NAME = re.compile(r"patch\d+-(\d{1,9})")
_PROGRAM = re.compile(rb"(^|[/\0]|-m)pre[-_]commit[^\s\0]*\0")
_LINT_STAGED = "lint-staged_unstaged.patch"
_HEADING = b"diff --git "


class Patch(NamedTuple):
    """`path` is one that commands can change. Names recur, so the time belongs to a patch."""

    path: str
    time_ns: int
    process: int


class Patches:
    """Those in the commands' `home` that have not been dealt with."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._done = set(self._found())

    def take_abandoned(self, *, busy: bool) -> list[Patch]:
        """Deal with those whose pre-commit has ended, and return the ones that it never read."""
        found = {each: unread for each, unread in self._found().items() if each not in self._done}
        ended = {each for each in found if not (busy and _is_running(each.process, self._home))}
        self._done |= ended
        # It may have read its patch and ended since the first look.
        unread = [each for each in ended if found[each] and self._found().get(each)]
        folder = os.path.dirname(os.path.dirname(self._home))
        return unread if unread and _records_reads(folder) else []

    def in_use(self) -> set[Patch]:
        """Those whose pre-commit has run at any time since `take_abandoned`."""
        return self._found().keys() - self._done

    def _found(self) -> dict[Patch, bool]:
        """Each one, and whether it is unread."""
        found = {}
        with Cursor() as cursor, suppress(OSError):
            for name in cursor.names(folder := f"{self._home}/{_CACHE}"):
                if (named := _NAME.fullmatch(name)) and (at := cursor.status(f"{folder}/{name}")):
                    patch = Patch(f"{folder}/{name}", at.st_mtime_ns, int(named[1]))
                    found[patch] = at.st_atime_ns <= at.st_mtime_ns
        return found


def patch_time(git_folder: str) -> int:
    """When lint-staged wrote its patch, or 0."""
    with Cursor() as cursor, suppress(OSError):
        if at := cursor.status(f"{git_folder}/{_LINT_STAGED}"):
            return at.st_mtime_ns
    return 0


def has_unapplied_patch(
    git_folder: str, top: str, places: Callable[[str], list[str]], disk: str, *, in_doubt: bool
) -> bool:
    """Whether lint-staged has left one. It cannot land, and may be the only copy of the edits.

    `places` says where a command's version of a path may lie, and `disk` is a folder beside those.
    `in_doubt` is the answer for a patch on a disk that does not record reads.
    """
    with Cursor() as cursor, suppress(OSError):
        for path in places(f"{git_folder}/{_LINT_STAGED}"):
            if not ((at := cursor.status(path)) and at.st_size):
                continue
            if at.st_atime_ns <= at.st_mtime_ns:
                return in_doubt or _records_reads(disk)
            # Git reads the patch and then writes all of its files, or none if one does not fit.
            files = files_in([Patch(path, at.st_mtime_ns, 0)], [top])
            found = (cursor.status(place) for file in files for place in places(file))
            return any(
                each and stat.S_ISREG(each.st_mode) and each.st_ctime_ns < at.st_atime_ns
                for each in found
            )
    return False


def files_in(patches: Iterable[Patch], tops: Iterable[str]) -> set[str]:
    """What the patches change, in any of the work trees at `tops`. They stay unread."""
    names = set()
    for patch in patches:
        with Cursor() as cursor, suppress(OSError, ValueError):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | getattr(os, "O_NOATIME", 0)
            with open(cursor.descriptor(patch.path, flags), "rb") as file:
                was = os.fstat(file.fileno())
                names |= {_name_in(line) for line in file if line.startswith(_HEADING)}
                if sys.platform != "linux":
                    os.utime(file.fileno(), ns=(was.st_atime_ns, was.st_mtime_ns))
    return {f"{top}/{name}" for top in tops for name in names}


def _name_in(heading: bytes) -> str:
    """The heading has the name twice, as `a/NAME b/NAME`. An odd name is quoted as in C."""
    both = heading.removeprefix(_HEADING).removesuffix(b"\n")
    name = both[: len(both) // 2]
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name.removeprefix(b"a/"))


def _is_running(process: int, home: str) -> bool:
    """`process` is its number in its own namespace, which other jobs' processes can have too."""
    if sys.platform != "linux":
        with suppress(OSError):
            return bool(os.getpgid(process))
        return False
    numbered = re.compile(rb"^NSpid:.*\s%d$" % process, re.MULTILINE)
    for folder in map(Path, glob("/proc/[0-9]*")):
        with suppress(OSError):
            if numbered.search((folder / "status").read_bytes()):
                variables = (folder / "environ").read_bytes().split(b"\0")
                is_ours = os.fsencode(f"HOME={home}") in variables
                if is_ours and _PROGRAM.search((folder / "cmdline").read_bytes()):
                    return True
    return False


def _records_reads(folder: str) -> bool:
    """A disk that is mounted with `noatime` does not, and an old one counts whole seconds."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        os.write(file.fileno(), b"?")
        os.utime(file.fileno(), (0, 0))
        os.pread(file.fileno(), 1, 0)
        return os.fstat(file.fileno()).st_atime_ns % 10**9 != 0
    return False
