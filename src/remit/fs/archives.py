"""Looking for some bytes inside archives and compressed files."""

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# The second form is that of git's objects.
_ZIP, _ZLIB = b"PK\3\4", (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")
_BLOCK, _DEEPEST = 1 << 20, 6
# No real content packs tighter than this, so a file that was made to waste time is given up on.
_TIGHTEST = 1000
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)


def packs(file: IO[bytes], wanted: bytes) -> bool:
    """Whether `file` is packed, and `wanted` is in a name or a content in it, as far as it unpacks.

    This knows gzip, bzip2, xz, zlib, zip and tar, also inside each other.
    """
    room, window = _TIGHTEST * os.fstat(file.fileno()).st_size + _BLOCK, b""
    for block in _unpacked(file, 0):
        window, room = window[-len(wanted) :] + block, room - len(block)
        if wanted in window or room < 0:
            return wanted in window
    return False


def _unpacked(file: IO[bytes], depth: int) -> Iterator[bytes]:
    with suppress(*_DAMAGED, zipfile.BadZipFile, tarfile.TarError):
        file.seek(0)
        head = file.read(512) if depth < _DEEPEST else b""
        file.seek(0)
        if start := next(filter(head.startswith, _STREAMS), None):
            with _STREAMS[start](file) as inner:
                yield from _unpacked(inner, depth + 1)
        elif head.startswith(_ZIP):
            yield from _in_zip(file, depth + 1)
        elif head[257:262] == b"ustar":
            yield from _in_tar(file, depth + 1)
        elif head.startswith(_ZLIB) and not depth:
            stream = zlib.decompressobj()
            while not stream.eof and (packed := stream.unconsumed_tail or file.read(_BLOCK)):
                yield stream.decompress(packed, _BLOCK)
        elif depth:
            yield from iter(lambda: file.read(_BLOCK), b"")


def _in_zip(file: IO[bytes], depth: int) -> Iterator[bytes]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            yield os.fsencode(member.filename)
            with archive.open(member) as inner:
                yield from _unpacked(inner, depth)


def _in_tar(file: IO[bytes], depth: int) -> Iterator[bytes]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            yield os.fsencode(f"{member.name}\0{member.linkname}")
            if member.isfile() and (inner := archive.extractfile(member)):
                yield from _unpacked(inner, depth)
