"""Reading a real repository with git, under settings that Remit wrote.

A repository's own settings can make git start programs. So git runs in a folder of links to its
refs and objects, and never opens its `config` or writes to it.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from typing import NamedTuple

from remit.core.repository import Repository
from remit.workspace.git.run import GitError, git
from remit.workspace.git.settings import Settings, formats, without_credentials, write_settings

SUBMODULE, TREE = b"160000", b"040000"
_SHARED, _OWN = ("refs", "packed-refs", "reftable", "logs", "shallow"), ("reftable", "logs")
_MARKS = ("ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_MARKED = re.compile(rb"^([0-9a-f]{40,64})(\t(?:not-for-merge)?\t)?", re.MULTILINE)


class Entry(NamedTuple):
    """A file of the index. `stage` is not 0 while it has a conflict."""

    mode: bytes
    oid: bytes
    stage: bytes
    path: bytes


class Refs(NamedTuple):
    """`files` are the refs and reflogs as a git folder holds them, and `tips` what they name."""

    files: dict[str, bytes]
    tips: set[bytes]


class Source:
    def __init__(self, repository: Repository, settings: Settings, folder: str) -> None:
        self.repository, self.folder = repository, folder
        self.index = f"{folder}/own/index"
        for name in ("own", "shared/objects/info", "shared/objects/pack", "empty"):
            os.makedirs(f"{folder}/{name}")
        for real, part, names in (
            (repository.shared, "shared", _SHARED),
            (repository.own, "own", _OWN),
        ):
            for name in (name for name in names if os.path.exists(f"{real}/{name}")):
                os.symlink(f"{real}/{name}", f"{folder}/{part}/{name}")
        for name in ("HEAD", "index", *glob("sharedindex.*", root_dir=repository.own)):
            with suppress(FileNotFoundError):
                shutil.copy2(f"{repository.own}/{name}", f"{folder}/own/{name}")
        put(f"{folder}/own/commondir", b"../shared")
        put(f"{folder}/shared/objects/info/alternates", os.fsencode(f"{repository.shared}/objects"))
        write_settings(f"{folder}/shared/config", formats(settings, "objectformat", "refstorage"))

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        return git(f"{self.folder}/empty", *arguments, given=given, GIT_DIR=f"{self.folder}/own")

    def refs(self) -> Refs:
        """Those that lead to a commit. One that names a tree or a blob has no paths to judge."""
        listed = self.git("for-each-ref", "--format=%(objectname) %(refname) %(symref)")
        rows = [line.split(b" ") for line in listed.splitlines()]
        *commits, head = self.look_up([*(oid + b"^{commit}" for oid, _, _ in rows), b"HEAD"])
        rows = [row for row, commit in zip(rows, commits, strict=True) if commit]
        files = {os.fsdecode(name): b"ref: %s\n" % target for _, name, target in rows if target}
        files["packed-refs"] = b"".join(b"%s %s\n" % (r[0], r[1]) for r in rows if not r[2])
        try:
            files["HEAD"] = b"ref: " + self.git("symbolic-ref", "HEAD")
        except GitError:
            files["HEAD"] = (head or b"") + b"\n"
        logged = [name for _, name, _ in rows if name.startswith((b"refs/heads/", b"refs/stash"))]
        logs, tips = self._reflogs([*logged, *([b"HEAD"] if head else [])])
        tips |= {*(oid for oid, _, _ in rows), *filter(None, [head])}
        for name in _MARKS:
            if marked := _MARKED.findall(content_of(f"{self.repository.own}/{name}")):
                files[name] = b"".join(oid + flag + b"\n" for oid, flag in marked)
                tips |= {*filter(None, self.look_up(oid + b"^{commit}" for oid, _ in marked))}
        return Refs(files | logs, tips)

    def look_up(self, names: Iterable[bytes]) -> list[bytes | None]:
        """The object that each of `names` leads to, if the repository has it."""
        found = self.git("cat-file", "--batch-check=%(objectname)", "--buffer", given=lines(names))
        return [None if b" " in line else line for line in found.splitlines()]

    def entries(self) -> list[Entry]:
        listed = filter(None, self.git("ls-files", "--stage", "-z").split(b"\0"))
        pairs = (line.split(b"\t", 1) for line in listed)
        return [Entry._make([*header.split(), path]) for header, path in pairs]

    def staged(self) -> list[Entry]:
        """The entries that differ from HEAD."""
        try:
            differing = self.git("diff-index", "--cached", "--name-only", "-z", "HEAD")
        except GitError:  # There is no commit yet.
            return self.entries()
        names = set(differing.split(b"\0"))
        return [entry for entry in self.entries() if entry.path in names] if differing else []

    def _reflogs(self, names: list[bytes]) -> tuple[dict[str, bytes], set[bytes]]:
        if not names:
            return {}, set()
        shape = ("--date=raw", "--format=%H%x00%gD%x00%gn <%ge>%x00%gs")
        listed = self.git("log", "--walk-reflogs", *shape, "--stdin", given=lines(names))
        logs, last, tips = defaultdict[str, bytearray](bytearray), dict[str, bytes](), set[bytes]()
        for line in filter(None, reversed(listed.split(b"\n"))):
            oid, selector, who, text = line.split(b"\0")
            name, _, when = os.fsdecode(selector[:-1]).partition("@{")
            rest = f"{os.fsdecode(who)} {when}\t{without_credentials(os.fsdecode(text))}\n"
            former, last[name] = last.get(name, b"0" * len(oid)), oid
            logs[name] += b" ".join([former, oid, os.fsencode(rest)])
            tips.add(oid)
        return {f"logs/{name}": bytes(log) for name, log in logs.items()}, tips


def lines(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\n" for item in items)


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
