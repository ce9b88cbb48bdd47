"""Git LFS keeps content outside the objects, in files that are named by their SHA-256."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from glob import glob

from remit.workspace.git.source import Source, share

_POINTER = re.compile(rb"version https://[^\n]*\n(?:[^\n]*\n)*?oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024


def pointers(source: Source, blobs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Those of `blobs` that stand for an LFS object, each with that object's name."""
    sizes = source.look_up(blobs, "objectsize")
    small = (oid for oid, size in sizes.items() if int(size) <= _LARGEST_POINTER)
    for oid, content in source.blobs(small).items():
        if found := _POINTER.match(content):
            yield oid, found[1].decode()


def place(folder: str, name: str) -> str:
    return f"{folder}/{name[:2]}/{name[2:4]}/{name}"


def bring(names: Iterable[str], folders: Iterable[str], target: str) -> None:
    """Put into `target` each object that it lacks, and that one of `folders` has."""
    folders = list(folders)
    for name in (name for name in names if not os.path.exists(place(target, name))):
        for file in filter(os.path.isfile, (place(folder, name) for folder in folders)):
            share(file, place(target, name))


def names_in(folder: str) -> list[str]:
    return [os.path.basename(file) for file in glob("*/*/*", root_dir=folder)]


def is_genuine(file: str) -> bool:
    """Whether its content has the name under which it lies."""
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == os.path.basename(file)
