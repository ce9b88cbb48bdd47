"""`$HOME`: a folder of the delegation's own, so that nothing written there reaches the real one.

It has links to what commands may see of the real home, and the settings and caches of the user's
package managers, less credentials. Commands can change it, so no link in it is ever followed here.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from glob import iglob
from itertools import islice

from remit.egress.package_settings import (
    PACKAGE_MANAGERS,
    PARSERS,
    Cache,
    PackageManager,
    files_of,
    located,
)
from remit.fs.nodes import Cursor
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.sandbox.errors import SandboxError
from remit.sandbox.profile import Node
from remit.workspace.git.home_files import Executable, home_files
from remit.workspace.stage.layers import names_in
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.view import View
from remit.workspace.view.scopes import binds_below, floats, ways_to
from remit.workspace.view.toolchains import settings, stores

_MOST_ENTRIES = 100_000
# A setting with a telling name, or an address with a password.
_CREDENTIAL = re.compile(r"""(?i)(token|secret|passw|header|key)[\w-]*["']?\s*=|://[^/\s]*@""")


class Home:
    """`nodes` are the parts of the real home that its caches need. `variables` go with it."""

    def __init__(self, policy: Policy, temp: str) -> None:
        self._policy, self._real, self.folder = policy, policy.places.home, f"{temp}/.home"
        self.variables: dict[str, str] = {}
        if sys.platform == "darwin":
            # pnpm and Go would look for their settings in ~/Library.
            self.variables["XDG_CONFIG_HOME"] = f"{self.folder}/.config"
            self.variables["GOENV"] = f"{self.folder}/.config/go/env"
        self._start_over()

    def _start_over(self) -> None:
        self.nodes: list[Node] = []
        self._caches = [manager for manager in PACKAGE_MANAGERS if manager.cache]
        # By path in this folder: a link's target, or a file's content.
        self._placed: dict[str, str | bytes] = {}
        self._last: object = None

    def furnish(self, view: View, command: str, relocation: Relocation) -> None:
        """Make it ready for a process that will run `command`. This blocks."""
        self._view = view
        names = " ".join([command, *view.real_names(self._policy.places.workspace)])
        with Cursor() as cursor:
            if not cursor.status(self.folder):
                self._start_over()
            if self._last != (state := (view.found.trees, relocation)):
                self._last = state
                self._put_links_and_settings(relocation.inward, cursor)
            for manager in [*self._caches]:
                if manager.cache and re.search(manager.cache.wanted, names):
                    self._caches.remove(manager)
                    self._share(manager, manager.cache, cursor)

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
        caches = (f"{_in_home(m.cache.folders[-1])}/" for m in PACKAGE_MANAGERS if m.cache)
        areas = (area.removeprefix(self._real) for area in self._view.areas)
        ways = ways_to([*caches, *files, *filter(None, areas)])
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
            return home_files(self._view.survey.scopes.reading, self._view.survey.scopes.writing)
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
            if texts := self._texts(manager).values():
                found[_in_home(manager.shown)] = settings.harmless_text(manager, [*texts])
        return found

    def _texts(self, manager: PackageManager) -> dict[str, str]:
        found = {}
        for file in files_of(manager, self._real, os.environ):
            if self._may_show(file) and not os.path.basename(file).startswith("credentials"):
                with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as it:
                    found[file] = it.read(settings.LARGEST)
        return found

    def _share(self, manager: PackageManager, cache: Cache, cursor: Cursor) -> None:
        named = self._pnpm_store if manager.name == "pnpm" else stores.folder_of(cache, self._real)
        if not named or (cache.variable and self._policy.grant.sandbox.network):
            return
        real, own = os.path.realpath(named), self.folder + _in_home(cache.folders[-1])
        parts = [os.path.normpath(f"{real}/{name}") for name in _matching(real, cache.parts)]
        if (
            not parts
            or stores.is_agents(self._policy, named)
            or not all(map(self._may_show, parts))
        ):
            return
        # Cargo reads its settings from its cache, so it needs another if any of them are withheld.
        beside = {file: text for file, text in self._texts(manager).items() if below(file, named)}
        if cache.variable and all(_is_all_harmless(manager, text) for text in beside.values()):
            self.variables[cache.variable] = named if manager.name == "pnpm" else real
            parts += map(os.path.realpath, beside)
        else:
            for name in _matching(real, cache.parts if cache.variable else cache.linked):
                _put(cursor, f"{own}/{name}", f"{real}/{name}")
            for name in _matching(real, cache.copied):
                with suppress(OSError), open(f"{real}/{name}", "rb") as file:
                    _put(cursor, f"{own}/{name}", file.read())
        hidden = (path for path in parts if self._view.found.node(path).hidden)
        self.nodes += (Node(path, "read") for path in hidden if os.path.realpath(path) == path)

    def _may_show(self, path: str) -> bool:
        """No rule is needed, but a deny or ask rule for it, or for a part of it, hides it."""
        reading, places = self._view.survey.scopes.reading, self._policy.places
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


def _matching(folder: str, patterns: Sequence[str]) -> Iterator[str]:
    names = (name for each in patterns for name in iglob(each, root_dir=folder))
    return islice(names, _MOST_ENTRIES)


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
