"""Running git on a repository, under settings that Remit wrote.

A repository's own settings can make git start programs. So git is given a folder of Remit's as the
common one, which has links to the refs, and it never opens the repository's `config`.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from remit.core.repository import Repository
from remit.policy.paths import TEMP_PREFIX
from remit.workspace.git.run import git_for, lines, run_git
from remit.workspace.git.settings import Settings, write_settings

SUBMODULE, TREE, LINK, DELETED = "160000", "040000", "120000", "000000"
NO_BLOB = (SUBMODULE, TREE, DELETED)
# Git otherwise waits for the disk after each pack, which takes longer than all else.
UNSYNCED = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.fsync", "GIT_CONFIG_VALUE_0": "none"}
_LINKED = ("refs", "packed-refs", "reftable", "logs", "shallow")
_EMPTY_TREE = {
    "sha1": "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    "sha256": "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
}


class Content(NamedTuple):
    """What a commit or the index has at `path`. A deletion has no `oid`."""

    path: str
    mode: str
    oid: str


class Source:
    """New objects and changes to the index go to `folder`, unless `variables` are changed."""

    def __init__(self, repository: Repository, storage: Settings, folder: str) -> None:
        self.repository, self.storage, self.folder = repository, storage, folder
        self.objects, self.index = f"{folder}/objects", f"{folder}/index"
        self.empty_tree = _EMPTY_TREE[storage.get("extensions.objectformat", "sha1")]
        self.inherited: Sequence[int] = ()
        self.variables = {
            "GIT_DIR": repository.own,
            "GIT_COMMON_DIR": folder,
            "GIT_INDEX_FILE": self.index,
        }
        self.program = git_for(repository.top, reftable=self.has_reftable)
        for name in ("objects/pack", "empty"):
            os.makedirs(f"{folder}/{name}")
        for name in _LINKED:
            if os.path.exists(real := f"{repository.shared}/{name}"):
                os.symlink(real, f"{folder}/{name}")
        self.borrow(f"{repository.shared}/objects")
        write_settings(f"{folder}/config", storage.items())

    @property
    def has_reftable(self) -> bool:
        return self.storage.get("extensions.refstorage") == "reftable"

    def borrow(self, *objects: str) -> None:
        """Read objects from these folders, and no longer from any other."""
        put(f"{self.objects}/info/alternates", lines(objects))

    def copy_index(self) -> None:
        with suppress(FileNotFoundError):
            shutil.copy2(f"{self.repository.own}/index", self.variables["GIT_INDEX_FILE"])

    def run(self, *arguments: str, given: bytes | BinaryIO = b"", **variables: str) -> bytes:
        variables, folder = self.variables | variables, f"{self.folder}/empty"
        folder = variables.get("GIT_WORK_TREE", folder)
        return run_git(self.program, folder, arguments, variables, given, inherited=self.inherited)

    def git(self, *arguments: str, given: bytes | BinaryIO = b"", **variables: str) -> str:
        return os.fsdecode(self.run(*arguments, given=given, **variables))

    def look_up(self, names: Iterable[str], field: str = "objectname") -> dict[str, str]:
        """The object that each of `names` leads to, for those that the repository has."""
        if not (names := list(names)):
            return {}
        listed = self.git("cat-file", f"--batch-check=%({field})", "--buffer", given=lines(names))
        pairs = zip(names, listed.split("\n"), strict=False)
        return {name: found for name, found in pairs if " " not in found}

    def commits(self, names: Iterable[str]) -> dict[str, str]:
        """The commit that each of `names` leads to, for those that lead to one."""
        found = self.look_up(f"{name}^{{commit}}" for name in names)
        return {name.removesuffix("^{commit}"): oid for name, oid in found.items()}

    def blobs(self, oids: Iterable[str]) -> dict[str, bytes]:
        found, oids = {}, list(oids)
        listed, at = self.run("cat-file", "--batch", given=lines(oids)) if oids else b"", 0
        for oid in oids:
            start = listed.index(b"\n", at) + 1
            size, at = listed[at:start].split()[-1], start
            if size.isdigit():
                found[oid], at = listed[start : start + int(size)], start + int(size) + 1
        return found

    def staged(self, commit: str) -> list[Content]:
        """What the index has where it differs from `commit`, apart from conflicts."""
        asked = ("diff-index", "--cached", "--raw", "-z", "--no-abbrev", commit or self.empty_tree)
        return list(contents_in(self.git(*asked)))

    def needed(
        self, wanted: Iterable[str], known: Iterable[str], *, with_gaps: bool = False
    ) -> list[str]:
        """The objects that `wanted` lead to and `known` do not."""
        walk = lines([*wanted, *(f"^{oid}" for oid in known)])
        missing = f"--missing={'allow-any' if with_gaps else 'error'}"
        asked = ("rev-list", "--objects", "--no-object-names", missing, "--stdin")
        return self.git(*asked, given=walk).split()

    def pack(self, oids: Iterable[str], *, into: str) -> str:
        """Make a pack and its index, whose names are `into` and a suffix."""
        asked = ("pack-objects", "-q", "--window=0", made := f"{self.objects}/pack/made")
        name = self.git(*asked, given=lines(oids), **UNSYNCED).strip()
        os.makedirs(os.path.dirname(into), exist_ok=True)
        for suffix in (".pack", ".idx"):
            shutil.move(f"{made}-{name}{suffix}", into + suffix)
        return into


@contextmanager
def opened(repository: Repository, storage: Settings) -> Iterator[Source]:
    with tempfile.TemporaryDirectory(prefix=TEMP_PREFIX) as folder:
        yield Source(repository, storage, os.path.realpath(folder))


def contents_in(listed: str, commits: dict[str, list[str]] | None = None) -> Iterator[Content]:
    """The new side of each change in git's raw format with `-z`, which has a colon for each parent.

    `commits` gets each commit in between, with its parents.
    """
    fields = iter(listed.split("\0"))
    for field in fields:
        if (header := field.lstrip("\n")).startswith(":"):
            parents, words = header.count(":"), header.split()
            mode, oid = words[parents], words[2 * parents + 1]
            yield Content(next(fields), mode, "" if mode == DELETED else oid)
        elif header and commits is not None:
            commit, *before = header.split()
            commits[commit] = before


def content_of(file: str, most: int = -1) -> bytes:
    """Nothing if it is missing, or is a link to some other file of the host."""
    if os.path.realpath(file) != file or not os.path.isfile(file):
        return b""
    with open(file, "rb") as opened:
        return opened.read(most)


def put(file: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(file), exist_ok=True)
    with open(file, "wb") as opened:
        opened.write(content)


def share(source: str, target: str) -> None:
    """Give a file that never changes a second name, unless that is taken. Else it is copied."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(source, target)
    except FileExistsError:
        return
    except OSError:
        shutil.copyfile(source, f"{target}.new")
        os.replace(f"{target}.new", target)
