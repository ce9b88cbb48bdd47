"""Reading and listing a fleet's files without being led into a hang."""

import math
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from remit.fleet.findings import Findings, Invalid, position
from remit.fleet.sources import note_source
from remit.fs.links import route

LARGEST_FILE = 1_000_000
MOST_ENTRIES = 100_000
# Guessing any other encoding could turn a deny rule into one that matches nothing.
_ENCODINGS = ["utf_8", "utf_16", "utf_32"]


def read_bytes(path: Path, largest: int = LARGEST_FILE) -> bytes:
    # The folder too, since a file that appears beside this one may take its place.
    note_source(path, path.parent)
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Invalid("unreadable-file", position(path), "this is not a regular file")
        # Without O_NONBLOCK, a pipe swapped in after the check would hang the open.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(data) > largest:
        message = f"this file is larger than {largest:,} bytes"
        raise Invalid("too-large", position(path), message, "shorten it, or move it elsewhere")
    return data


def read_text(path: Path, largest: int = LARGEST_FILE) -> str:
    """The text of `path`, whatever its byte order mark and line endings."""
    from charset_normalizer import from_bytes

    data = read_bytes(path, largest)
    text = from_bytes(data, steps=1, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    if text is None or "\0" in str(text)[:2]:
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        at = position(path, line if text is None else 1)
        raise Invalid("bad-encoding", at, "this is not UTF-8", "save the file as UTF-8")
    return str(text).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def real(path: Path) -> Path:
    """`path` with its links resolved. Unlike `Path.resolve`, a loop does not raise."""
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> list[Path]:
    """Each link that is followed on the way to `path`. Repointing one would lead elsewhere."""
    links = map(Path, route(str(Path(os.path.expanduser(path)).absolute()))[:-1])
    # The links at the very top, such as /tmp on macOS, are the system's.
    return [link for link in links if len(link.parts) > 2]


def named_path(folder: Path, written: str) -> Path:
    """The path that a file in `folder` means by `written`."""
    return real(folder / os.path.expanduser(written))


class FoundFiles(NamedTuple):
    """`links` are the links through which a file could join `files`, or one of them change."""

    files: list[Path]
    links: list[Path]


def list_files(
    top: Path, suffix: str, enters: Callable[[Path], bool], findings: Findings
) -> FoundFiles:
    """The files below `top` that end in `suffix`, sorted. A folder is visited once."""
    found = FoundFiles([], [])
    seen = {real(top)}
    folders = [(top, real(top))]
    budget = MOST_ENTRIES
    for folder, resolved in folders:
        with findings.guard():
            entries = _entries(folder)
            if (budget := budget - len(entries)) < 0:
                message = f"this folder holds more than {MOST_ENTRIES:,} entries"
                findings.error("too-large", position(top), message, "name a smaller folder")
                break
            for entry in entries:
                path = folder / entry.name
                if not os.path.isdir(entry):
                    _note_file(path, entry.is_symlink(), suffix, found)
                elif enters(path):
                    target = resolved / entry.name
                    if entry.is_symlink():
                        target = _follow(path, resolved, findings)
                        found.links.append(path)
                    if target not in seen:
                        seen.add(target)
                        folders.append((path, target))
    found.files.sort(key=str)
    return found


def _note_file(path: Path, linked: bool, suffix: str, found: FoundFiles) -> None:
    wanted = path.name.lower().endswith(suffix) and not path.name.startswith(".")
    if wanted:
        found.files.append(path)
    if linked and (wanted or not os.path.exists(path)):
        found.links.append(path)


def _follow(link: Path, parent: Path, findings: Findings) -> Path:
    """The folder that `link` leads to. A loop leads to `parent`, which has been seen."""
    if not parent.is_relative_to(target := real(link)):
        return target
    message = "this link leads to a folder that holds it"
    findings.error("link-loop", position(link), message, "remove the link")
    return parent


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    note_source(folder)
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(folder, error) from None


def _unreadable(path: Path, error: OSError) -> Invalid:
    return Invalid("unreadable-file", position(path), f"this cannot be read: {error.strerror}")
