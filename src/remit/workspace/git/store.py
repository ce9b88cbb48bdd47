"""A repository's history without the content of hidden files.

The store is kept under REMIT_HOME, so each commit is judged once. It holds only objects that a ref,
a reflog or the index leads to: a file that was once staged, and is now in no commit, has no path by
which to judge it. In place of hidden content lies `WITHHELD`, under the same object name, so commit
names stay true and git finds no gap.
"""

import json
import mmap
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from itertools import chain, cycle

from remit.workspace.git import lfs
from remit.workspace.git.run import lines
from remit.workspace.git.sorting import Kind, Sorter
from remit.workspace.git.source import NO_BLOB, TREE, Source, content_of, put, share
from remit.workspace.git.state import EMPTY_FILE

WITHHELD = b"[Remit hides the content of this file.]\n"
# Git leaves a file out of a diff if both sides read the same, so each note names a version.
_VERSION = b"[Version %.12s]\n"
_NOTE = re.compile(re.escape(WITHHELD) + rb"(\[Version \w{12}\]\n){0,2}")
# The sizes that a note can have, also once git has merged two or given it CRLF line ends.
NOTE_SIZES = range(len(WITHHELD), len(WITHHELD + 2 * (_VERSION % (b"0" * 12))) + 4)
_MOST_PACKS = 50
_MOST_SHARED_NOTES = 4096
_LOG = (
    *("log", "--raw", "-t", "-z", "--root", "--no-abbrev", "--no-renames"),
    *("--diff-merges=first-parent", "--format=%H %T", "--ignore-missing", "--stdin"),
)
# A commit and its tree, or one change: the new mode, the new object and the path.
_RECORD = re.compile(rb"(\w+) (\w+)\0|:\d+ (\d+) \w+ (\w+) \w+\0([^\0]*)\0")
_REMEMBERED = ("tips", "shallow", "closed", "absent", "hidden")


class ObjectStore:
    """`closed` is the content that is never shown, and `absent` what a partial clone lacks yet."""

    def __init__(self, folder: str, source: Source, sorter: Sorter) -> None:
        self._folder, self._source, self._sorter = folder, source, sorter
        self.objects = f"{folder}/objects"
        known = json.loads(content_of(f"{folder}/judged.json") or "{}")
        self._tips, self._shallow, self.closed, self._absent, hidden = (
            set[str](known.get(name, ())) for name in _REMEMBERED
        )
        self._pointers: dict[str, str] | None = known.get("pointers")
        sorter.hidden.update(hidden)
        os.makedirs(f"{self.objects}/pack", exist_ok=True)

    def update(self, tips: set[str], head: str, lfs_folders: Sequence[str]) -> None:
        """Take in what `tips` and the index lead to. After a crash, this is simply done again."""
        source = self._source
        shallow = set(content_of(f"{source.repository.shared}/shallow").decode().split())
        judged = self._tips if self._shallow == shallow else set()
        found: dict[Kind, set[str]] = {kind: set() for kind in Kind}
        show = found[Kind.OPEN].add
        outside: dict[str, str] = {}
        for path, mode, oid in chain(self._new_objects(tips - judged, judged), source.staged(head)):
            if mode == TREE:
                show(oid)
            elif mode not in NO_BLOB:
                found[kind := self._sorter.kind(path, oid)].add(oid)
                if kind is Kind.OUTSIDE:
                    outside.setdefault(oid, path)
        newly_closed = found[Kind.CLOSED] - self.closed - EMPTY_FILE
        self.closed |= newly_closed
        if newly_closed or len(self._packs()) > _MOST_PACKS:
            self._repack()
        empty = EMPTY_FILE & (found[Kind.CLOSED] | found[Kind.OUTSIDE])
        shown = (found[Kind.OPEN] | empty | self._absent) - self.closed
        self._add(shown)
        self._withhold((oid, oid) for oid in newly_closed)
        self._withhold(_sharing_notes(outside, shown))
        self._share_lfs(shown, lfs_folders)
        values = (tips, shallow, self.closed, self._absent, self._sorter.hidden)
        known = dict(zip(_REMEMBERED, map(list, values), strict=True))
        file = f"{self._folder}/judged.json"
        put(f"{file}.new", json.dumps({**known, "pointers": self._pointers}).encode())
        os.replace(f"{file}.new", file)

    def pack(self, oids: Iterable[str], objects: str, **variables: str) -> str:
        """Put real objects into the folder `objects`, and give the path of their pack."""
        made = f"{self._source.objects}/pack/new"
        asked = ("pack-objects", "-q", "--window=0", made)
        name = self._source.git(*asked, given=lines(oids), **variables)
        return _take(f"{made}-{name.strip()}", objects)

    def _new_objects(self, tips: set[str], judged: set[str]) -> Iterator[tuple[str, str, str]]:
        """Path, mode and name. Commits and tags hold no file's content, and count as trees."""
        if not tips:
            return
        source, output = self._source, f"{self._source.folder}/log"
        only_tags = ("rev-list", "--objects", "--no-object-names", "--no-walk", "--filter=tree:0")
        for name in source.git(*only_tags, "--stdin", given=lines(tips)).split():
            yield "", TREE, name
        source.git(*_LOG, f"--output={output}", given=lines([*tips, *(f"^{t}" for t in judged)]))
        if not os.path.getsize(output):
            return
        with open(output, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as log:
            for commit, tree, mode, oid, path in map(re.Match.groups, _RECORD.finditer(log)):
                if commit:
                    yield from (("", TREE, commit.decode()), ("", TREE, tree.decode()))
                else:
                    yield path.decode(errors="surrogateescape"), mode.decode(), oid.decode()

    def _add(self, shown: set[str]) -> None:
        """A real pack that holds nothing else is shared, and takes no room."""
        left = set(shown)
        if shown and not self._packs():
            for pack in _packs_in(f"{self._source.repository.shared}/objects"):
                with suppress(FileNotFoundError):  # The user's git has just repacked.
                    if (held := self._objects_of(pack)) <= shown:
                        _take(pack, self.objects)
                        left -= held
        present = self._source.look_up(left).keys()
        self._absent = left - present
        if present:
            self.pack(present, self.objects)

    def _repack(self) -> None:
        """Make one pack of all, without what has come to stand at a closed path."""
        packs, held = self._packs(), self._held()
        if held.isdisjoint(self.closed) and len(packs) <= _MOST_PACKS:
            return
        # Some may be commits of a private copy, which the repository does not have.
        whole = self.pack(held - self.closed, self.objects, GIT_OBJECT_DIRECTORY=self.objects)
        for pack in set(packs) - {whole}:
            os.unlink(f"{pack}.pack")
            os.unlink(f"{pack}.idx")

    def _withhold(self, versions: Iterable[tuple[str, str]]) -> None:
        """Give each object the note for a version.

        Git looks in packs first, so these never cover content that is shown.
        """
        for oid, version in versions:
            if not os.path.exists(first := f"{self._folder}/withheld/{version}"):
                note = WITHHELD + _VERSION % version.encode()
                put(f"{first}.new", zlib.compress(b"blob %d\0%s" % (len(note), note)))
                os.replace(f"{first}.new", first)
            share(first, f"{self.objects}/{oid[:2]}/{oid[2:]}")

    def _share_lfs(self, shown: set[str], folders: Sequence[str]) -> None:
        """Git LFS looks beside the objects that it borrows, and finds those of shown pointers."""
        if self._pointers is None and not any(map(os.path.isdir, folders)):
            return
        known, target = self._pointers, f"{self._folder}/lfs/objects"
        new = lfs.pointers(self._source, self._held() if known is None else shown)
        self._pointers = {**(known or {}), **dict(new)}
        for oid in self.closed & self._pointers.keys():
            with suppress(FileNotFoundError):
                os.unlink(lfs.place(target, self._pointers.pop(oid)))
        lfs.bring(self._pointers.values(), folders, target)

    def _packs(self) -> list[str]:
        return _packs_in(self.objects)

    def _held(self) -> set[str]:
        return {oid for pack in self._packs() for oid in self._objects_of(pack)}

    def _objects_of(self, pack: str) -> set[str]:
        with open(f"{pack}.idx", "rb") as index:
            return set(re.findall(r" (\w+)", self._source.git("show-index", given=index)))


def _sharing_notes(paths: dict[str, str], shown: set[str]) -> Iterator[tuple[str, str]]:
    """Each object of `paths` that is not shown, with the version that its note names.

    What lies outside the workspace can be most of a repository, too much for a file each. Notes
    are dealt out in the order of the paths, so the versions of one file get different ones.
    """
    oids = sorted((oid for oid in paths if oid not in shown), key=paths.__getitem__)
    return zip(oids, cycle(oids[:_MOST_SHARED_NOTES]))


def is_note(content: bytes) -> bool:
    """Whether this is what stands in place of hidden content."""
    return _NOTE.fullmatch(content) is not None


def withheld_among(source: Source, blobs: Iterable[str]) -> set[str]:
    """Those whose content is a note. Merging such notes gives one under its own name."""
    sizes = source.look_up(blobs, "objectsize")
    alike = (oid for oid, size in sizes.items() if int(size) in NOTE_SIZES)
    return {oid for oid, content in source.blobs(alike).items() if is_note(content)}


def _packs_in(objects: str) -> list[str]:
    found = (f"{objects}/pack/{name[:-4]}" for name in glob("*.idx", root_dir=f"{objects}/pack"))
    return [pack for pack in found if os.path.exists(f"{pack}.pack")]


def _take(pack: str, objects: str) -> str:
    target = f"{objects}/pack/{os.path.basename(pack)}"
    for suffix in (".pack", ".idx"):
        share(pack + suffix, target + suffix)
    return target
