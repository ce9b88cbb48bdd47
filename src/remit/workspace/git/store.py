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
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob
from itertools import chain

from remit.workspace.git.sorting import Kind, Sorter
from remit.workspace.git.source import SUBMODULE, TREE, Source, content_of, lines, put

WITHHELD = b"[Remit hides the content of this file.]\n"
_MOST_PACKS = 50
_DELETED = b"000000"
_LOG = (
    *("log", "--raw", "-t", "-z", "--root", "--no-abbrev", "--no-renames"),
    *("--diff-merges=first-parent", "--format=%H %T", "--ignore-missing", "--stdin"),
)
# A commit and its tree, or one change: the new mode, the new object and the path.
_RECORD = re.compile(rb"(\w+) (\w+)\0|:\d+ (\d+) \w+ (\w+) \w+\0([^\0]*)\0")
_EMPTY_FILE = {
    b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    b"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
}
_REMEMBERED = ("tips", "shallow", "closed", "absent", "hidden")


class Store:
    """`closed` is the content that is never shown, and `absent` what a partial clone lacks yet."""

    def __init__(self, folder: str, source: Source, sorter: Sorter) -> None:
        self.objects, self._file = f"{folder}/objects", f"{folder}/judged.json"
        self._source, self._sorter = source, sorter
        known = json.loads(content_of(self._file) or "{}")
        self._tips, self._shallow, self.closed, self._absent, hidden = (
            set(map(os.fsencode, known.get(name, ()))) for name in _REMEMBERED
        )
        sorter.hidden.update(map(os.fsdecode, hidden))
        os.makedirs(f"{self.objects}/pack", exist_ok=True)

    def update(self, tips: set[bytes]) -> None:
        """Take in what `tips` and the index lead to. After a crash, this is simply done again."""
        source, shallow = self._source, content_of(f"{self._source.repository.shared}/shallow")
        judged = self._tips if self._shallow == set(shallow.split()) else set()
        found: dict[Kind, set[bytes]] = {kind: set() for kind in Kind}
        staged = [(entry.mode, entry.oid, entry.path) for entry in source.staged()]
        show = found[Kind.OPEN].add
        for mode, oid, path in chain(self._new_objects(tips - judged, judged), staged):
            if mode == TREE:
                show(oid)
            elif mode not in (SUBMODULE, _DELETED):
                found[self._sorter.kind(path, oid)].add(oid)
        newly_closed = found[Kind.CLOSED] - self.closed - _EMPTY_FILE
        self.closed |= newly_closed
        if newly_closed or len(self._packs()) > _MOST_PACKS:
            self._repack()
        empty = _EMPTY_FILE & (found[Kind.CLOSED] | found[Kind.OUTSIDE])
        shown = (found[Kind.OPEN] | empty | self._absent) - self.closed
        self._add(shown)
        self._withhold((found[Kind.OUTSIDE] - shown) | newly_closed)
        hidden = map(os.fsencode, self._sorter.hidden)
        values = (tips, shallow.split(), self.closed, self._absent, hidden)
        known = {k: [*map(os.fsdecode, v)] for k, v in zip(_REMEMBERED, values, strict=True)}
        put(f"{self._file}.new", json.dumps(known).encode())
        os.replace(f"{self._file}.new", self._file)

    def pack(self, oids: Iterable[bytes], objects: str) -> str:
        """Put real objects into the folder `objects`, and give the path of their pack."""
        made = f"{self._source.folder}/shared/objects/pack/new"
        name = self._source.git("pack-objects", "-q", "--window=0", made, given=lines(oids)).strip()
        return _take(f"{made}-{name.decode()}", objects)

    def _new_objects(self, tips: set[bytes], judged: set[bytes]) -> Iterator[tuple[bytes, ...]]:
        """Mode, name and path. Commits and tags hold no file's content, and count as trees."""
        if not tips:
            return
        source, output = self._source, f"{self._source.folder}/log"
        only_tags = ("rev-list", "--objects", "--no-object-names", "--no-walk", "--filter=tree:0")
        for oid in source.git(*only_tags, "--stdin", given=lines(tips)).split():
            yield TREE, oid, b""
        source.git(*_LOG, f"--output={output}", given=lines([*tips, *(b"^" + t for t in judged)]))
        if not os.path.getsize(output):
            return
        with open(output, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as log:
            for commit, tree, mode, oid, path in map(re.Match.groups, _RECORD.finditer(log)):
                if commit:
                    yield from ((TREE, commit, b""), (TREE, tree, b""))
                else:
                    yield mode, oid, path

    def _add(self, shown: set[bytes]) -> None:
        """A real pack that holds nothing else is shared, and takes no room."""
        left = set(shown)
        if shown and not self._packs():
            for pack in _packs_in(f"{self._source.repository.shared}/objects"):
                with suppress(FileNotFoundError):  # The user's git has just repacked.
                    if (held := self._objects_of(pack)) <= shown:
                        _take(pack, self.objects)
                        left -= held
        present = set(filter(None, self._source.look_up(left))) if left else set()
        self._absent = left - present
        if present:
            self.pack(present, self.objects)

    def _repack(self) -> None:
        """Make one pack of all, without what has come to stand at a closed path."""
        packs = self._packs()
        held = {oid for pack in packs for oid in self._objects_of(pack)}
        if held.isdisjoint(self.closed) and len(packs) <= _MOST_PACKS:
            return
        present = filter(None, self._source.look_up(held - self.closed))
        for pack in set(packs) - {self.pack(present, self.objects)}:
            os.unlink(f"{pack}.pack")
            os.unlink(f"{pack}.idx")

    def _withhold(self, oids: set[bytes]) -> None:
        """Git looks in packs first, so these never cover content that is shown."""
        content = zlib.compress(b"blob %d\0%s" % (len(WITHHELD), WITHHELD))
        for oid in map(bytes.decode, oids):
            # One file for each folder, since a file can have only so many names.
            first = f"{os.path.dirname(self._file)}/withheld/{oid[:2]}"
            if not os.path.exists(first):
                os.makedirs(f"{self.objects}/{oid[:2]}", exist_ok=True)
                put(f"{first}.new", content)
                os.replace(f"{first}.new", first)
            with suppress(FileExistsError):
                _share(first, f"{self.objects}/{oid[:2]}/{oid[2:]}")

    def _packs(self) -> list[str]:
        return _packs_in(self.objects)

    def _objects_of(self, pack: str) -> set[bytes]:
        with open(f"{pack}.idx", "rb") as index:
            listed = self._source.git("show-index", given=index.read())
        return set(re.findall(rb" (\w+)", listed))


def _packs_in(objects: str) -> list[str]:
    found = (f"{objects}/pack/{name[:-4]}" for name in glob("*.idx", root_dir=f"{objects}/pack"))
    return [pack for pack in found if os.path.exists(f"{pack}.pack")]


def _take(pack: str, objects: str) -> str:
    target = f"{objects}/pack/{os.path.basename(pack)}"
    os.makedirs(os.path.dirname(target), exist_ok=True)
    for suffix in (".pack", ".idx"):
        with suppress(FileExistsError):
            _share(pack + suffix, target + suffix)
    return target


def _share(source: str, target: str) -> None:
    """Objects never change, so a hard link is as good as a copy."""
    try:
        os.link(source, target)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:
        shutil.copyfile(source, f"{target}.new")
        os.replace(f"{target}.new", target)
