"""Finding what a grant hides, by looking at the folders as they are now.

The kernel knows folders, not patterns. A folder whose whole content may be read is one node of a
tree; any other is split into its children.
"""

import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from remit.core.repository import is_bare
from remit.fs.nodes import Cursor
from remit.policy.paths import GIT, PathRule, distinctive
from remit.policy.patterns import below, fold
from remit.policy.secrets import is_secret, may_be_certificate, places_on
from remit.sandbox.errors import SandboxError
from remit.sandbox.profile import Node, Permission
from remit.sandbox.system import outermost
from remit.workspace.stage import layers
from remit.workspace.view.certificates import holds_certificate
from remit.workspace.view.scopes import (
    KERNEL,
    Scopes,
    areas_of,
    binds_below,
    floats,
    top_of,
    ways_to,
)

MOST_FOLDERS = 300_000
DEEPEST = 150
# What changed this recently could change again within one tick of its file system's clock.
_SETTLED_NS = 2 * 10**9
# Folders of published packages, whose keys are test data. They are not searched for secrets.
_PUBLISHED = re.compile(
    r"(python|pypy|perl|tcl|tk)\d.*|(site|dist)-packages|node_modules|registry|git|mod|corepack"
    r"|gems|rustlib|plugins|share|include|src|pkg|test|Cellar|.*-conda-linux-gnu"
)
# A version manager keeps the environments of all the user's projects here.
_ENVIRONMENTS = re.compile(r"/(versions|installs/[^/]+)/[^/]+/envs(/|$)")

# The inode and ctime of each folder that a listing was made from.
_Stamp = tuple[tuple[int, int] | None, ...]


class FolderListing(NamedTuple):
    """`notable` are the files that need a decision of their own; `odd` are sockets and devices.

    On a private copy, `copied` says where its own entries lie, and `gone` are those it deleted.
    A `foreign` folder has another owner or group than this process. `inode` is the real folder's.
    """

    folders: list[str]
    files: list[str]
    links: frozenset[str]
    notable: list[str]
    odd: list[str]
    copied: Mapping[str, str]
    gone: list[str]
    foreign: bool
    inode: int


class Found(NamedTuple):
    """`repositories` are the folders whose history may be seen. `hidden` holds outermost paths."""

    trees: tuple[Node, ...]
    repositories: tuple[str, ...]
    hidden: frozenset[str]
    listings: Mapping[str, FolderListing]

    def node(self, path: str) -> Node:
        """What can be seen at `path`."""
        near = (tree for tree in self.trees if path.startswith(tree.path))
        node = next(filter(None, (tree.find(path) for tree in near)), None)
        if node is None or (node.path != path and node.children is not None):
            return Node(path, "none")
        return node._replace(path=path)


class Survey:
    """Remembers listings and decisions, so that a second look costs one `stat` for each folder."""

    def __init__(self, scopes: Scopes) -> None:
        self.scopes = scopes
        reading = scopes.reading
        self.places = places = reading.places
        self.copy = layers.of_copy(places)
        self.areas = areas_of(scopes)
        self.programs = frozenset(scopes.programs)
        self._anchored = [r for r in (*reading.deny, *reading.ask) if not floats(r)]
        tops = [*(top_of(reading, rule) for rule in reading.allow), *self.areas]
        self.roots = outermost([*tops, *scopes.programs])
        self.zones = {places.workspace, places.home, *tops} - self.programs
        marks = [places.state, *scopes.programs, *KERNEL, *self.zones]
        self._ways = ways_to(marks)
        self.notable = cache(distinctive(reading, [*marks, "envs"]))
        self.access = cache(self._access)
        self._listings: dict[str, tuple[_Stamp | None, FolderListing]] = {}
        self._last: tuple[Found, dict[str, _Stamp]] | None = None

    def look(self) -> Found:
        """The very same value as the last time, if nothing has changed."""
        if self._last and self._still_holds(*self._last):
            return self._last[0]
        walk = _Walk(self)
        trees = [walk.root(path) for path in self.roots]
        hidden = frozenset(node.path for tree in trees for node in tree.walk() if node.hidden)
        shown = tuple(tree for tree in trees if not tree.hidden)
        found = Found(shown, tuple(walk.repositories), hidden, walk.listings)
        self._last = found, walk.watched
        return found

    def _still_holds(self, found: Found, watched: dict[str, _Stamp]) -> bool:
        try:
            listed = all(self.listing(path) is found.listings[path] for path in self._stale(found))
        except OSError:
            return False
        return listed and all(self.stamp(path) == was for path, was in watched.items())

    def _stale(self, found: Found) -> Iterator[str]:
        """The folders that may have changed. Each command waits for this loop twice."""
        if self.copy:
            yield from found.listings
            return
        for path, listing in found.listings.items():
            (stamp, latest), status = self._listings[path], os.lstat(path)
            if latest is not listing or stamp != ((status.st_ino, status.st_ctime_ns),):
                yield path

    def _access(self, path: str, folder: bool, program: bool) -> Permission:
        reading = self.scopes.reading
        if self._closed(path):
            return "none"
        if program:
            # With no allow rule, a decision names a rule only if a deny rule matches.
            denial = reading._replace(allow=(), deny=self._anchored).judge(path, folder=folder)
            if denial.rule or reading.barrier(path):
                return "none"
            if not self._is_private(path):
                return "read"
        return "read" if reading.allows(path, folder=folder) else "none"

    def _searched(self, path: str) -> list[str]:
        """The names from its folder of software down to `path`, if the user may keep secrets there.

        That is so in their home and the workspace, except in published packages.
        """
        if not (below(path, self.places.home) or below(path, self.places.workspace)):
            return []
        names = []
        while path and path not in self.programs:
            path, _, name = path.rpartition("/")
            names.append(name)
        names = [os.path.basename(path), *reversed(names)]
        return [] if any(map(_PUBLISHED.fullmatch, names)) else names

    def _is_private(self, path: str) -> bool:
        """Whether a path in software is shown only if a rule opens it."""
        names = self._searched(path)
        inner = "/".join(["", *names])
        return any(map(is_secret, names[1:])) or bool(
            places_on(inner) or _ENVIRONMENTS.search(inner)
        )

    def may_show_certificate(self, path: str) -> bool:
        """Whether only its name hides a file, which may then turn out to be public."""
        reading, folder = self.scopes.reading, os.path.dirname(path)
        if any(below(folder, top) is not None for top in self.programs) and self._searched(path):
            is_denied = reading._replace(allow=(), deny=self._anchored).judge(path).rule
            return not is_denied and self.access(folder, True, True) != "none"
        return reading.allows(path, certificate=True)

    def _closed(self, path: str) -> bool:
        return any(below(path, top) is not None for top in KERNEL) and not below(path, "/dev/shm")

    def worth_listing(self, folder: str, own: Permission, program: bool) -> bool:
        reading = self.scopes.reading
        if self._closed(folder) or folder.count("/") > DEEPEST:
            return False
        if program:
            if own != "none" and self._searched(folder):
                return True
            rules: list[PathRule] = self._anchored if own != "none" else []
            marks = (self.places.state, *self.zones, *(self.programs if own == "none" else ()))
            holds_mark = folder in self._ways and any(below(mark, folder) for mark in marks)
            return holds_mark or any(binds_below(reading, rule, folder) for rule in rules)
        if own != "none" or reading.enters(folder):
            return True
        return folder in self._ways and any(below(path, folder) for path in self.programs)

    def stamp(self, path: str) -> _Stamp:
        if self.copy and below(path, self.copy[0].top) is not None:
            return tuple(map(_stamp, (path, self.copy[0].file(path), self.copy[0].former(path))))
        return (_stamp(path),)

    def listing(self, folder: str) -> FolderListing:
        stamp, (was, known) = self.stamp(folder), self._listings.get(folder, (None, None))
        if known and was == stamp:
            return known
        settled = all(time.time_ns() - each[1] > _SETTLED_NS for each in stamp if each)
        listing = self._list(folder, copied=any(stamp[1:]))
        # A link that was replaced leaves the names as they were.
        listing = known if known and known == listing and not known.links else listing
        self._listings[folder] = stamp if settled else None, listing
        return listing

    def _list(self, folder: str, *, copied: bool) -> FolderListing:
        own: dict[str, str] = {}
        gone: list[str] = []
        if copied:
            merged = layers.listing(self.copy, folder)
            kinds = {name: stat.S_IFMT(layers.mode_of(place)) for name, place in merged.items()}
            own = {name: place for name, place in merged.items() if place != f"{folder}/{name}"}
            gone = [name for name in layers.names_in(folder) if name not in merged]
        else:
            with os.scandir(folder) as entries:
                kinds = {entry.name: _kind(entry) for entry in entries}
        folders, files, links, odd = (list[str]() for _ in range(4))
        lists = {stat.S_IFDIR: folders, stat.S_IFREG: files, stat.S_IFLNK: links}
        for name, kind in kinds.items():
            lists.get(kind, odd).append(name)
        files += links
        status = os.lstat(layers.locate(self.copy, folder) or folder if copied else folder)
        foreign = (status.st_uid, status.st_gid) != (os.getuid(), os.getgid())
        notable = list(filter(self.notable, files))
        inode = (_stamp(folder) or (0,))[0] if copied else status.st_ino
        return FolderListing(
            folders, files, frozenset(links), notable, odd, own, gone, foreign, inode
        )


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):
        return stat.S_IFREG
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else 0


class _Walk:
    """One look at the folders of a survey. `watched` is what it used besides `listings`."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.repositories: list[str] = []
        self.listings: dict[str, FolderListing] = {}
        self.watched: dict[str, _Stamp] = {}

    def root(self, path: str) -> Node:
        survey = self.survey
        self.watched[path] = survey.stamp(path)
        program, mode = path in survey.programs, layers.mode_of(path)
        if os.path.realpath(parent := os.path.dirname(path)) != parent:
            return Node(path, "none")
        if stat.S_ISDIR(mode):
            return self._folder(path, survey.access(path, True, program), program)
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            return self._file(path, path, survey.access(path, False, program), stat.S_ISLNK(mode))
        return Node(path, "none")

    def _folder(self, path: str, own: Permission, program: bool) -> Node:
        survey = self.survey
        ordinary = own != "none" and not program and path.count("/") <= DEEPEST
        if not ordinary and not survey.worth_listing(path, own, program):
            return Node(path, own if program else "none")
        if len(self.listings) >= MOST_FOLDERS:
            raise SandboxError(
                f"commands would see more than {MOST_FOLDERS:,} folders (the last was {path}); "
                "choose a smaller workspace, or narrow the Read rules"
            )
        try:
            listing = self.listings[path] = survey.listing(path)
        except OSError:
            self.watched[path] = survey.stamp(path)
            return Node(path, "none")
        if "objects" in listing.folders and not program and self._is_guarded_bare(path):
            del self.listings[path]
            self.repositories += [path] if own != "none" else []
            return Node(path, "none")
        prefix = path.rstrip("/") + "/"
        known = self._children(path, prefix, listing, own, program)
        if all(node.access == own and node.children is None for node in known.values()):
            return Node(path, own)
        for name in listing.files:
            if name not in known:
                place = listing.copied.get(name, prefix + name)
                known[name] = self._file(prefix + name, place, own, name in listing.links)
        return Node(path, own, tuple(known[name] for name in sorted(known)))

    def _children(
        self, path: str, prefix: str, listing: FolderListing, own: Permission, program: bool
    ) -> dict[str, Node]:
        """The subfolders, and those files that may differ from their folder."""
        survey = self.survey
        known = {name: Node(prefix + name, "none") for name in listing.odd}
        for names, folder in ((listing.notable, False), (listing.folders, True)):
            for name in names:
                child, access, software = prefix + name, own, program
                if survey.notable(name):
                    if fold(name) == GIT:
                        known[name] = self._git_folder(path, child, own)
                        continue
                    software = child in survey.programs or (program and child not in survey.zones)
                    access = survey.access(child, folder, software)
                if folder:
                    known[name] = self._folder(child, access, software)
                else:
                    place = listing.copied.get(name, child)
                    known[name] = self._file(child, place, access, name in listing.links)
        return known

    def _git_folder(self, folder: str, path: str, own: Permission) -> Node:
        """No process sees a real one. History holds every file, so a narrower scope gets none."""
        survey = self.survey
        whole = own != "none" or path in survey.scopes.named
        if whole and survey.access(f"{path}/HEAD", False, False) != "none":
            self.repositories.append(folder)
        return Node(path, "none")

    def _is_guarded_bare(self, folder: str) -> bool:
        """A bare repository that holds the workspace, as one of its worktrees, must stay open."""
        survey = self.survey
        if not is_bare(folder) or below(survey.places.workspace, folder) is not None:
            return False
        from remit.workspace.git import bare

        for path in (folder, *(f"{folder}/{name}" for name in bare.TELLING)):
            self.watched[path] = survey.stamp(path)
        return bare.is_guarded(folder, survey.scopes.reading)

    def _file(self, path: str, place: str, access: Permission, link: bool) -> Node:
        if access == "none" and not link and may_be_certificate(os.path.basename(path)):
            return Node(path, self._certificate(path, place))
        if not link or access == "none":
            return Node(path, access)
        try:
            return Node(path, access, link=os.readlink(place))
        except OSError:
            return Node(path, "none")

    def _certificate(self, path: str, place: str) -> Permission:
        if not self.survey.may_show_certificate(path):
            return "none"
        self.watched[path] = self.survey.stamp(path)
        with Cursor() as cursor:
            return "read" if holds_certificate(cursor, place) else "none"
