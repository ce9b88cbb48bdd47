"""The files that a search may see, in sorted order, and an account of all that it leaves out."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache, lru_cache, partial
from typing import TypeAlias

from remit.fs.descriptors import LIST
from remit.fs.folders import open_folder
from remit.fs.ignores import Ignore, ignored, ignores_in, in_force
from remit.policy.paths import distinctive
from remit.policy.patterns import below
from remit.policy.secrets import may_be_certificate
from remit.tools.files.calls import FileJob, holds_certificate
from remit.tools.files.globs import Selection
from remit.tools.files.links import route
from remit.tools.files.opening import mode_at, place_of
from remit.workspace.stage.layers import Layer, listing, locate, mode_of

SECONDS = 20
DEEPEST = 100
_MOST_REMEMBERED = 300_000

# A file's path, and where to open it before the walk moves on: in a folder, or by an absolute path.
Found: TypeAlias = tuple[str, int | None, str]
Ignores: TypeAlias = tuple[Ignore, ...] | None
# The entries by which git knows a bare repository.
_BARE = {("HEAD", stat.S_IFREG), ("objects/", stat.S_IFDIR), ("refs/", stat.S_IFDIR)}


class Gap(Enum):
    IGNORED = "as git ignores them (give one as path to search it)"
    LINKED = "as they are links to folders (give one as path to search it)"
    GIT = "as they are git's own"
    BINARY = "as they are binary"
    CLOSED = "as they cannot be read"
    DEEP = f"as they lie more than {DEEPEST} folders deep"


class _Fate(Enum):
    SEARCHED, IGNORED, WITHHELD = range(3)


class Walk:
    """`gaps` names only what the grant allows. Of the rest, `withheld` says that there is some.

    The glob has no say in `withheld` within a folder, so it cannot be used to guess a hidden name.
    """

    def __init__(self, job: FileJob, seconds: float | None = None) -> None:
        self._job, self._policy, self._places = job, job.policy, job.policy.places
        self._selection = Selection(job.arguments["glob"])
        self._deadline = time.monotonic() + (seconds or SECONDS)
        self._grant = repr((job.policy, job.written != job.path and (job.written, job.path)))
        self._is_distinctive = cache(distinctive(job.policy))
        # By folder, whether its files are allowed if no rule tells their names apart.
        self._alike: dict[str, bool] = {}
        self.gaps: dict[Gap, list[str]] = {}
        self.withheld = self.unfinished = False

    def __iter__(self) -> Iterator[Found]:
        job = self._job
        if not job.folder:
            os.close(job.open())
            yield job.path, None, place_of(job.path, job.layers)
            return
        above = [Ignore(*ignore) for ignore in job.ignores]
        ignores = in_force(above, job.path, self._places.workspace)
        yield from self._folder(
            None, job.path, [], None if ignores is None else (*ignores,), job.layers
        )

    def name(self, path: str) -> str:
        return self._job.shown(path.rstrip("/")) + "/" * path.endswith("/")

    def leave_out(self, gap: Gap, path: str) -> None:
        self.gaps.setdefault(gap, []).append(path)

    def out_of_time(self) -> bool:
        self.unfinished = self.unfinished or time.monotonic() > self._deadline
        return self.unfinished

    def _folder(
        self,
        parent: int | None,
        path: str,
        names: list[str],
        ignores: Ignores,
        over: Sequence[Layer],
    ) -> Iterator[Found]:
        over = [x for x in over if below(x.top, path) is not None or x.effect(path) != "passes"]
        descriptor = None
        try:
            if over:
                places = listing(over, path)
                entries = [_keyed(name, mode_of(place)) for name, place in places.items()]
            else:
                descriptor = (
                    open_folder(path) if parent is None else os.open(names[-1], LIST, dir_fd=parent)
                )
                with os.scandir(descriptor) as found:
                    entries = [
                        (entry.name, stat.S_IFREG)
                        if entry.is_file(follow_symlinks=False)
                        else _keyed(entry.name, _kind(entry))
                        for entry in found
                    ]
        except OSError:
            entries = []
            if not names and not below(self._places.workspace, path):
                raise
            if self._policy.allows(path, folder=True):
                self.leave_out(Gap.CLOSED, path + "/")
        try:
            # A sandbox may not let the folders above the workspace be listed.
            if not entries and (way := below(self._places.workspace, path)):
                self.withheld = True
                yield from self._folder(None, self._places.workspace, names + way, ignores, over)
            if _BARE.issubset(entries) and below(self._places.workspace, path) is None:
                self.leave_out(Gap.GIT, path + "/")
                return
            entries.sort()
            if names and ignores is not None:
                ignores = _extended(ignores, path, dict(entries), over)
            yield from self._entries(descriptor, path, names, ignores, over, entries)
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _entries(
        self,
        descriptor: int | None,
        folder: str,
        above: list[str],
        ignores: Ignores,
        over: Sequence[Layer],
        entries: list[tuple[str, int]],
    ) -> Iterator[Found]:
        fates, selection, start = _fates(self._grant, ignores), self._selection, folder.rstrip("/")
        if len(fates) > _MOST_REMEMBERED:
            fates.clear()
        for key, kind in entries:
            if time.monotonic() > self._deadline:
                self.unfinished = True
                return
            path = f"{start}/{key}"
            if (fate := fates.get(path)) is None:
                if key in (".git", ".git/"):
                    if selection.spells([".git"]):
                        self.leave_out(Gap.GIT, path)
                    continue
                fate = self._fate(path, [*above, key], ignores)
                if not may_be_certificate(key):
                    fates[path] = fate
            if fate is _Fate.WITHHELD:
                self.withheld = True
            elif kind == stat.S_IFDIR:
                names = [*above, key[:-1]]
                if not selection.reaches_below(names):
                    continue
                if fate is _Fate.IGNORED and not selection.spells(names):
                    self.leave_out(Gap.IGNORED, path)
                elif len(names) > DEEPEST:
                    self.leave_out(Gap.DEEP, path)
                else:
                    inside = None if fate is _Fate.IGNORED else ignores
                    yield from self._folder(descriptor, path[:-1], names, inside, over)
            elif kind == stat.S_IFLNK:
                yield from self._link(path, [*above, key], fate)
            elif kind != stat.S_IFREG or not (
                selection.everything or selection.holds([*above, key])
            ):
                continue
            elif fate is _Fate.IGNORED and not selection.spells([*above, key]):
                self.leave_out(Gap.IGNORED, path)
            else:
                yield path, descriptor, key if descriptor is not None else place_of(path, over)

    def _fate(self, path: str, names: list[str], ignores: Ignores) -> _Fate:
        if folder := path.endswith("/"):
            allowed = self._policy.enters(path := path[:-1])
        elif self._is_distinctive(names[-1]):
            allowed = self._allows(path, names)
        else:
            if (parent := path.rpartition("/")[0]) not in self._alike:
                self._alike[parent] = self._allows(path, names)
            allowed = self._alike[parent]
        if not allowed:
            return _Fate.WITHHELD
        return (
            _Fate.IGNORED if ignores and ignored(ignores, path, folder=folder) else _Fate.SEARCHED
        )

    def _allows(self, path: str, names: list[str]) -> bool:
        """A folder searched through a link gives each file two names, and both must be allowed."""
        certificate, written = holds_certificate(path, self._job.layers), self._job.written
        spellings = [path] if written == self._job.path else [path, os.path.join(written, *names)]
        return all(self._policy.allows(each, certificate=certificate) for each in spellings)

    def _link(self, path: str, names: list[str], fate: _Fate) -> Iterator[Found]:
        layers, selection = self._job.layers, self._selection
        stops = route(path, self._places, layers)
        mode, certificate = mode_at(stops[-1], layers), holds_certificate(stops[-1], layers)
        folder = stat.S_ISDIR(mode)
        if not all(self._policy.allows(s, folder=folder, certificate=certificate) for s in stops):
            self.withheld = True
        elif folder and selection.reaches_below(names):
            self.leave_out(Gap.LINKED, path + "/")
        elif stat.S_ISREG(mode) and selection.holds(names):
            if fate is _Fate.IGNORED and not selection.spells(names):
                self.leave_out(Gap.IGNORED, path)
            else:
                yield path, None, place_of(stops[-1], layers)


@lru_cache(maxsize=64)
def _fates(grant: str, ignores: Ignores) -> dict[str, _Fate]:
    """Judging a path costs more than searching its file, and depends only on the path and these."""
    return {}


def _extended(
    ignores: Ignores, path: str, listed: dict[str, int], over: Sequence[Layer]
) -> Ignores:
    find = partial(locate, over)
    if ".git" in listed or ".git/" in listed:
        return tuple(ignores_in(path, find, repository=True))
    if ".gitignore" in listed:
        return (*(ignores or ()), *ignores_in(path, find, repository=False))
    return ignores


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    return stat.S_IFLNK if entry.is_symlink() else 0


def _keyed(name: str, mode: int) -> tuple[str, int]:
    """With a slash after a folder's name, names sort as whole paths do."""
    return name + "/" * stat.S_ISDIR(mode), stat.S_IFMT(mode)
