"""The entries of a package manager's cache that belong to the project.

A cache also holds the packages of the user's other projects, and an agent can write any name into
a lock file. So an entry counts only if a lock file has its checksum, which nobody can guess.

Each function takes a cache's folder, and gives paths in it.
"""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from glob import glob
from hashlib import sha256
from typing import NamedTuple

_SHA256 = re.compile(r"\b[0-9a-f]{64}\b")
_SHA512 = re.compile(r"sha512-([A-Za-z0-9+/]{86}==)")
_CRATE = re.compile(
    r'name = "([\w-]+)"\s+version = "([\w.+-]+)"\s+source = "[^"]*"\s+checksum = "(\w+)"'
)
_COMMIT = re.compile(r'source = "git\+.*#([0-9a-f]{40})"')
_MODULE = re.compile(r"^((?:[\w~-][\w.~-]*/?)++) (v[\w.+-]+)(/go\.mod)? (h1:\S+)", re.MULTILINE)


class LockedPackages(NamedTuple):
    """The text of a project's lock files, and one that tells which packages are installed."""

    locks: str
    installed: str


def _read(folder: str, name: str) -> bytes:
    with suppress(OSError), open(f"{folder}/{name}", "rb") as file:
        return file.read()
    return b""


def _digests(text: str) -> set[str]:
    return {b64decode(each).hex() for each in _SHA512.findall(text)}


def _naming(folder: str, pattern: str, locks: str) -> Iterator[str]:
    """The files that match `pattern` and record one of the lock files' checksums."""
    wanted = set(_SHA256.findall(locks))
    for name in glob(pattern, root_dir=folder) if wanted else ():
        if wanted.intersection(re.findall("[0-9a-f]{64}", _read(folder, name).decode("latin-1"))):
            yield name


def _pip(folder: str, needs: LockedPackages) -> Iterator[str]:
    return map(os.path.dirname, _naming(folder, "wheels/*/*/*/*/origin.json", needs.locks))


def _uv(folder: str, needs: LockedPackages) -> Iterator[str]:
    """Beside the record of a download lies a link to the unpacked wheel."""
    for registry in ("pypi", "*/*"):
        for name in _naming(folder, f"wheels-v*/{registry}/*/*.http", needs.locks):
            unpacked = os.path.realpath(f"{folder}/{name.removesuffix('.http')}")
            is_installed = any(n in needs.installed for n in glob("*.dist-info", root_dir=unpacked))
            if unpacked.startswith(f"{folder}/archive-") and not is_installed:
                yield from (os.path.relpath(unpacked, folder), name)


def _npm(folder: str, needs: LockedPackages) -> Iterator[str]:
    return (f"_cacache/content-v2/sha512/{d[:2]}/{d[2:4]}/{d[4:]}" for d in _digests(needs.locks))


def _pnpm(folder: str, needs: LockedPackages) -> Iterator[str]:
    """A package has an index of its files. Both are named after their checksums."""
    wanted = {digest[:64] for digest in _digests(needs.locks) - _digests(needs.installed)}
    # Each folder is listed once, since a large store has thousands of files in each.
    for start in {digest[:2] for digest in wanted}:
        indexes = glob(f"v*/*/{start}/*.json", root_dir=folder)
        for name in (each for each in indexes if start + os.path.basename(each)[:62] in wanted):
            files = f"{name.partition('/')[0]}/files"
            for each in _digests(_read(folder, name).decode("latin-1")):
                yield from (f"{files}/{each[:2]}/{each[2:]}{end}" for end in ("", "-exec"))
            yield name


def _cargo(folder: str, needs: LockedPackages) -> Iterator[str]:
    for name, version, checksum in set(_CRATE.findall(needs.locks)):
        for crate in glob(f"registry/cache/*/{name}-{version}.crate", root_dir=folder):
            if sha256(_read(folder, crate)).hexdigest() == checksum:
                index, key = f"registry/index/{crate.split('/')[2]}", name.lower()
                way = {1: "1", 2: "2", 3: f"3/{key[0]}"}.get(len(key), f"{key[:2]}/{key[2:4]}")
                yield from (crate, f"{index}/config.json", f"{index}/.cache/{way}/{key}")
    for commit in set(_COMMIT.findall(needs.locks)):
        for head in glob(f"git/checkouts/*/{commit[:7]}*/.git/refs/heads/*", root_dir=folder):
            if _read(folder, head).strip() == commit.encode():
                yield f"git/db/{head.split('/')[2]}"


def _go(folder: str, needs: LockedPackages) -> Iterator[str]:
    for module, version, only_manifest, checksum in _MODULE.findall(needs.locks):
        # Go writes a capital as `!` and the small letter.
        stem = re.sub("([A-Z])", r"!\1", f"cache/download/{module}/@v/{version}").lower()
        if only_manifest:
            listed = f"{sha256(_read(folder, f'{stem}.mod')).hexdigest()}  go.mod\n"
            if checksum == f"h1:{b64encode(sha256(listed.encode()).digest()).decode()}":
                yield from (f"{stem}.mod", f"{stem}.info")
        elif _read(folder, f"{stem}.ziphash").strip() == checksum.encode():
            yield from (f"{stem}.zip", f"{stem}.ziphash")


def hooks_of(folder: str, settings: str) -> tuple[list[str], bytes]:
    """The hooks that pre-commit has installed for `settings`, and an index of those alone.

    Hooks have no checksum, so the address, the revision and each extra package must all be named.
    """
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as index, suppress(sqlite3.Error, MemoryError):
        index.deserialize(_read(folder, "db.db"))
        rows = index.execute("select repo, ref, path from repos").fetchall()
        own = [row for row in rows if _is_named(row[0], row[1], settings)]
        index.executescript("delete from repos; drop table if exists configs; vacuum")
        index.executemany("insert into repos (repo, ref, path) values (?, ?, ?)", own)
        index.commit()
        return [os.path.basename(path) for *_, path in own], index.serialize()
    return [], b""


def _is_named(repository: str, revision: str, settings: str) -> bool:
    """`repository` is an address or `local`, and then any extra packages after a colon."""
    parts = [*re.split("[:,]", repository), *([] if repository.startswith("local") else [revision])]
    return all(part in settings for part in parts)


ENTRIES: dict[str, Callable[[str, LockedPackages], Iterator[str]]] = {
    "pip": _pip,
    "uv": _uv,
    "npm": _npm,
    "pnpm": _pnpm,
    "cargo": _cargo,
    "go": _go,
}
