"""`$HOME`: a folder of the delegation's own, so that nothing written there reaches the real one.

It has links to what commands may see of the real home, and the settings and caches of the user's
package managers, less credentials. Commands can change it, so no link in it is ever followed here.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from glob import escape, iglob

from remit.egress.package_settings import (
    PACKAGE_MANAGERS,
    PARSERS,
    Cache,
    PackageManager,
    files_of,
    located,
)
from remit.fs.nodes import Cursor, Mover, mover
from remit.policy.decision import Policy
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.sandbox.errors import SandboxError
from remit.sandbox.profile import Node
from remit.workspace.changes import Store
from remit.workspace.git.home_files import Executable, home_files
from remit.workspace.stage.layers import names_in
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.view import View
from remit.workspace.view.scopes import binds_below, floats, ways_to
from remit.workspace.view.toolchains import caches, settings, stores

_LARGEST_LOCK = 64 << 20
_PACKAGES = re.compile(r"/(node_modules|site-packages)(/|$)")
# A command that may install again what is installed.
_AFRESH = re.compile(r"node_modules|venv|force|reinstall")
# A setting with a telling name, or an address with a password.
_CREDENTIAL = re.compile(r"""(?i)(token|secret|passw|header|key)[\w-]*["']?\s*=|://[^/\s]*@""")


class Home:
    """`nodes` are the parts of the real home that its caches need, and `placed` are the folders
    that are mounted in place of others. `variables` go with it."""

    def __init__(self, policy: Policy, temp: str) -> None:
        self._policy, self._real, self.folder = policy, policy.places.home, f"{temp}/.home"
        self.variables: dict[str, str] = {}
        self.nodes: set[Node] = set()
        self.placed: dict[str, str] = {}
        # What is mounted must lie where no command can put a link in its place.
        self._apart = f"{temp}-cache"
        if sys.platform == "darwin":
            # pnpm and Go would look for their settings in ~/Library.
            self.variables["XDG_CONFIG_HOME"] = f"{self.folder}/.config"
            self.variables["GOENV"] = f"{self.folder}/.config/go/env"
        self._start_over()

    def _start_over(self) -> None:
        self._shared: dict[str, caches.LockedPackages] = {}
        # By path in this folder: a link's target, or a file's content.
        self._placed: dict[str, str | bytes] = {}
        self._last: object = None

    def furnish(self, view: View, command: str, relocation: Relocation, *, mounts: bool) -> None:
        """Make it ready for a process that will run `command`. This blocks."""
        self._view, self._mounts = view, mounts
        with Cursor() as cursor:
            if not cursor.status(self.folder):
                self._start_over()
            names = [] if self._last else view.real_names(self._policy.places.workspace)
            if self._last != (state := (view.found.trees, relocation)):
                self._last = state
                self._put_links_and_settings(relocation.inward, cursor)
        for manager in PACKAGE_MANAGERS:
            cache = manager.cache
            if cache and any(re.search(cache.wanted, each) for each in (command, *names)):
                needs = (
                    self._needs(cache, command) if cache.locks else caches.LockedPackages("", "")
                )
                if self._shared.get(manager.name) != needs:
                    self._shared[manager.name] = needs
                    self._share(manager, cache, needs)

    def link_store(self, view: View) -> None:
        """pnpm finds an empty folder on the stage at its store's path. Lead that to its own store.

        Call this before the stage is shown.
        """
        real = os.path.realpath(self._pnpm_store or "/")
        if real in view.scopes.scratch and view.found.node(real).hidden:
            own = self.folder + _in_home(stores.PNPM.folders[-1])
            with Cursor() as cursor, suppress(OSError):
                if not cursor.status(self.folder):
                    self._start_over()
                for name in iglob("v*", root_dir=real):
                    _make_folder(cursor, f"{own}/{name}")
                    link = view.kept.file(f"{real}/{name}")
                    if not os.path.islink(link) or os.readlink(link) != f"{own}/{name}":
                        _put(cursor, link, f"{own}/{name}")

    def _put_links_and_settings(self, inward: Callable[[str], str], cursor: Cursor) -> None:
        """`inward` says where a process finds a real path."""
        files = {name: text.encode() for name, text in self._settings.items()}
        files |= {name: each for name, each in self._for_git.items() if isinstance(each, bytes)}
        if self._pnpm_store:
            # pnpm reads this variable from version 11, and this file until then.
            self.variables["pnpm_config_store_dir"] = self._pnpm_store
            line = os.fsencode(f"store-dir={inward(self._pnpm_store)}\n")
            files["/.config/pnpm/rc"] = files.get("/.config/pnpm/rc", b"") + line
        # Programs write in their caches, and an area may lie elsewhere, so no link leads to these.
        written = (f"{_in_home(m.cache.folders[-1])}/" for m in PACKAGE_MANAGERS if m.cache)
        areas = (area.removeprefix(self._real) for area in self._view.areas)
        ways = ways_to([*written, *files, *filter(None, areas)])
        links = {name: inward(self._real + name) for name in self._shown("", ways)}
        links |= {n: inward(each) for n, each in self._for_git.items() if isinstance(each, str)}
        with suppress(OSError):
            _make_folder(cursor, self.folder)
        for name, entry in (links | files).items():
            if self._placed.get(name) != entry:
                self._placed[name] = entry
                _put(cursor, self.folder + name, entry)

    @cached_property
    def _for_git(self) -> dict[str, str | bytes]:
        with suppress(SandboxError, OSError):
            return home_files(self._view.scopes.reading, self._view.scopes.writing)
        return {}

    @cached_property
    def _pnpm_store(self) -> str | None:
        return stores.pnpm_store(self._policy)

    def _shown(self, folder: str, ways: dict[str, set[str]]) -> Iterator[str]:
        """The outermost paths below a folder of the real home that commands see."""
        view, path = self._view, self._real + folder
        names = {
            inside[0]
            for top in (*view.areas, *(tree.path for tree in view.found.trees))
            if (inside := below(top, path))
        }
        node = view.found.node(path)
        if node.children is not None:
            names.update(os.path.basename(each.path) for each in node.children if not each.hidden)
        elif not node.hidden:
            names.update(names_in(path))
        for name in (f"{folder}/{name}" for name in names):
            is_whole = view.found.node(path := self._real + name).access != "none"
            if name not in ways and (is_whole or path in view.areas):
                yield name
            else:
                yield from self._shown(name, ways)

    @cached_property
    def _settings(self) -> dict[str, str]:
        found = {}
        for manager in PACKAGE_MANAGERS:
            self.variables |= settings.harmless_variables(manager, os.environ)
            if texts := settings_files(manager, self._view.scopes.reading).values():
                found[_in_home(manager.shown)] = settings.harmless_text(manager, [*texts])
        return found

    def _share(self, manager: PackageManager, cache: Cache, needs: caches.LockedPackages) -> None:
        named = self._pnpm_store if manager.name == "pnpm" else stores.folder_of(cache, self._real)
        if not named or stores.is_agents(self._policy, named):
            return
        real, own = os.path.realpath(named), self.folder + _in_home(cache.folders[-1])
        found = (name for each in cache.parts for name in iglob(each, root_dir=real))
        parts = [os.path.normpath(f"{real}/{name}") for name in found]
        if not parts or not all(_may_show(self._view.scopes.reading, part) for part in parts):
            return
        is_offline = not self._policy.grant.sandbox.network
        with mover() as moving:
            if manager.name == "pre-commit":
                hooks, index = caches.hooks_of(real, needs.locks)
                _put(moving.target, f"{own}/db.db", index)
                self._show(path for path in parts if os.path.basename(path) in hooks)
            elif cache.locks:
                if cache.variable and is_offline and self._place(manager, named, parts):
                    self.variables[cache.variable], own = real, self._apart
                for name in caches.ENTRIES[manager.name](real, needs):
                    _copy(moving, f"{real}/{name}", f"{own}/{name}")
            elif not cache.variable:
                self._show(parts)
                for part in parts:
                    _put(moving.target, own + part.removeprefix(real), part)
            elif is_offline:
                self.variables[cache.variable] = real
                self._show(parts)

    def _place(self, manager: PackageManager, named: str, parts: Sequence[str]) -> bool:
        """Have folders of the delegation's own mounted at `parts`, if that can be done."""
        # Cargo reads its settings from its cache, so it needs another if any of them are withheld.
        beside = {
            file: text
            for file, text in settings_files(manager, self._view.scopes.reading).items()
            if below(file, named)
        }
        is_free = all(self._is_hidden(part) and not self._view.holds(part) for part in parts)
        is_harmless = all(_is_all_harmless(manager, text) for text in beside.values())
        if not (self._mounts and is_free and is_harmless):
            return False
        for part in parts:
            self.placed[part] = f"{self._apart}/{os.path.basename(part)}"
            os.makedirs(self.placed[part], exist_ok=True)
        self._show(map(os.path.realpath, beside))
        return True

    def _show(self, paths: Iterable[str]) -> None:
        self.nodes |= {Node(path, "read") for path in paths if self._is_hidden(path)}

    def _is_hidden(self, path: str) -> bool:
        return self._view.found.node(path).hidden and os.path.realpath(path) == path

    def _needs(self, cache: Cache, command: str) -> caches.LockedPackages:
        """Only lock files that commands can read count, and not those of installed packages."""
        view, workspace = self._view, self._policy.places.workspace
        is_lock = re.compile(cache.locks).fullmatch
        named = [
            (folder, name)
            for folder, listing in view.found.listings.items()
            if folder.startswith(workspace) and not _PACKAGES.search(folder, len(workspace))
            for name in filter(is_lock, listing.files)
        ]
        locks = [view.real(folder).get(name, "") for folder, name in named]
        if not cache.has_checksums:
            programs = Store(self._policy.places.state).programs
            locks = [programs.as_the_user_left(f"{folder}/{name}") for folder, name in named]
        is_kept = cache.installed and not _AFRESH.search(command)
        there = [*iglob(f"{escape(workspace)}/{cache.installed}")] if is_kept else []
        return caches.LockedPackages(_text_of(locks), "\n".join([*there, _text_of(there)]))


def settings_files(manager: PackageManager, reading: PathPolicy) -> dict[str, str]:
    """The whole text of each of the user's files whose harmless keys commands may get."""
    found = {}
    for file in files_of(manager, reading.places.home, os.environ):
        if _may_show(reading, file) and not os.path.basename(file).startswith("credentials"):
            with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as it:
                found[file] = it.read(settings.LARGEST)
    return found


def _may_show(reading: PathPolicy, path: str) -> bool:
    """No rule is needed, but a deny or ask rule for it, or for a part of it, hides it."""
    places = reading.places
    real, rules = os.path.realpath(path), (*reading.deny, *reading.ask)
    if any(below(each, real) is not None for each in (places.home, places.workspace)):
        return False
    if below(places.state, real) is not None or reading.barrier(real):
        return False
    is_folder, closed = os.path.isdir(real), reading._replace(allow=())
    is_named = any(closed.judge(each, folder=is_folder).rule for each in (path, real))
    anchored = (rule for rule in rules if is_folder and not floats(rule))
    return not is_named and not any(binds_below(reading, rule, real) for rule in anchored)


def _in_home(path: str) -> str:
    """Where a path of the table lies below a home folder, when no variable moves it."""
    return str(located(path, "/home", {})).removeprefix("/home")


def _is_all_harmless(manager: PackageManager, text: str) -> bool:
    with suppress(ValueError):
        pairs = PARSERS[manager.form](text).items()
        is_whole = all(settings.harmless(manager, key, value) == value for key, value in pairs)
        return is_whole and not _CREDENTIAL.search(text)
    return False


def _text_of(files: Iterable[str]) -> str:
    texts = []
    with Cursor() as cursor:
        for path in filter(None, files):
            with suppress(OSError), cursor.open(path) as file:
                texts.append(file.read(_LARGEST_LOCK).decode("utf-8", "replace"))
    return "\n".join(texts).replace("\r\n", "\n")


def _copy(moving: Mover, path: str, to: str) -> None:
    """A copy, since a command could change the user's cache through a hard link."""
    with suppress(OSError):
        if moving.source.status(path) and not moving.target.status(to):
            _make_folder(moving.target, os.path.dirname(to))
            moving.copy_tree(path, to)


def _put(cursor: Cursor, path: str, entry: str | bytes) -> None:
    """Make a link or a file. What a command has put in its way stays."""
    with suppress(OSError):
        _make_folder(cursor, os.path.dirname(path))
        folder, name = cursor.at(path)
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        if isinstance(entry, str):
            os.symlink(entry, name, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(cursor.descriptor(path, flags), "wb") as file:
                file.write(entry)
                if isinstance(entry, Executable):
                    os.fchmod(file.fileno(), 0o755)


def _make_folder(cursor: Cursor, path: str) -> None:
    if not cursor.status(path):
        _make_folder(cursor, os.path.dirname(path))
        cursor.mkdir(path)
