"""The programs on the user's PATH, and what each needs in order to start.

Only folders of software are named, never the settings and credentials that lie beside them.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from glob import glob
from typing import NamedTuple

from remit.fs.links import route
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.policy.secrets import is_secret
from remit.sandbox import system

_PARTS = ("lib", "lib64", "libexec", "include")
# In a prefix of its own, as opposed to the home folder or ~/.local.
_MORE_PARTS = ("share", "ssl/cacert.pem", "ssl/openssl.cnf", "Cellar", "opt", "*-conda-linux-gnu")
# These mark Go and a JDK, which use every part of their prefix.
_WHOLE = ("pkg/tool", "lib/modules")
_VERSION_MANAGER = ("versions", "installs")
# Not pyenv.d: its hook rewrites the read-only shims, and so would fail every `pip install`.
_MANAGER_PARTS = ("bin", "lib", "libexec", "plugins", "version")
# Rustup stops if it cannot make the last three.
_RUSTUP_PARTS = ("toolchains", "settings.toml", "update-hashes", "downloads", "tmp")
_FROM_THE_DISTRIBUTION = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/")
# A setting with a telling name, or an address with a password.
_CREDENTIAL = re.compile(rb"""(?i)(token|secret|passw|header|key)[\w-]*["']?\s*=|://[^/\s]*@""")
# These choose among installed versions.
_CHOICES = ("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN")
# These are passed on as far as they name places that commands see.
_PLACES = ("JAVA_HOME", "GOROOT", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH")
_HOMES = ("HOME", "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR")
_READ = ("PATH", "XDG_DATA_HOME", *_HOMES, *_CHOICES, *_PLACES)


class Toolchain(NamedTuple):
    """`folders` go on PATH and `software` is shown."""

    folders: tuple[str, ...]
    software: tuple[str, ...]
    variables: dict[str, str]


def users_toolchain(writable: PathPolicy) -> Toolchain:
    """It leaves out the folders that an agent could fill."""
    return _found(writable, tuple(os.environ.get(name, "") for name in _READ))


def plantable(writable: PathPolicy, folder: str) -> bool:
    """Whether an agent could have made what is in `folder`."""
    inside = below(folder, writable.places.workspace) is not None
    return inside or any(writable.enters(f"{folder}/{part}") for part in ("bin", "lib", "lib64"))


@lru_cache(maxsize=64)
def _found(writable: PathPolicy, values: tuple[str, ...]) -> Toolchain:
    user = dict(zip(_READ, values, strict=True))
    finder = _Finder(writable, user)
    listed = (os.path.normpath(f) for f in user["PATH"].split(os.pathsep) if f.startswith("/"))
    folders = tuple(filter(finder.add_folder, dict.fromkeys([*listed, *system.PATH])))
    finder.add_stores()
    variables = finder.variables | {name: user[name] for name in _CHOICES if user[name]}
    for name in _PLACES:
        if seen := [*filter(finder.shows_some_of, filter(None, user[name].split(os.pathsep)))]:
            variables[name] = os.pathsep.join(seen)
    software = (*system.outermost(finder.software), *finder.environments)
    return Toolchain(folders, software, variables)


class _Finder:
    def __init__(self, writable: PathPolicy, user: dict[str, str]) -> None:
        self.software: list[str] = []
        # A version manager's environments are hidden, but for these, which the user has chosen.
        self.environments: list[str] = []
        self.variables: dict[str, str] = {}
        self._user = user
        self._plantable: Callable[[str], bool] = lambda folder: plantable(writable, folder)
        self._home = os.path.realpath(os.path.expanduser("~"))
        places = writable.places
        self._personal = {self._home, f"{self._home}/.local", places.home, f"{places.home}/.local"}
        self._private = (*self._personal, places.workspace, places.state)
        self._programs: set[str] = set()

    def add_folder(self, folder: str) -> bool:
        """Show a folder of PATH. False if it has no place on a command's PATH."""
        *links, real = route(folder)
        if _WINDOWS_DRIVE.match(real) or not os.path.isdir(real) or self._holds_private(real):
            return False
        if real in _FROM_THE_DISTRIBUTION:
            return True
        if any(map(self._plantable, (*links, real))):
            return False
        prefix, name = os.path.split(real)
        programs, others = _entries(real)
        self._programs.update(map(os.path.basename, programs))
        self._show(*links, *(programs if others else [real]))
        if name == "shims" and _matching(prefix, _VERSION_MANAGER):
            self._add_version_manager(prefix)
            return True
        self._add_prefix(real)
        for program in programs:
            self._add_program(program)
        return True

    def add_stores(self) -> None:
        """Show where the tools that were found keep their compilers and interpreters."""
        user, home = self._user, self._home
        data = user["XDG_DATA_HOME"] or f"{home}/.local/share"
        self._name("UV_PYTHON_INSTALL_DIR", f"{data}/uv/python", ".")
        if "rustup" in self._programs:
            self._name("RUSTUP_HOME", f"{home}/.rustup", *_RUSTUP_PARTS)
        if _matching(f"{home}/.local", ["lib/python3*/site-packages"]):
            self._name("PYTHONUSERBASE", f"{home}/.local", "lib/python3*")
        # Programs that are built on libgit2, as Cargo is, stop if this exists and is closed.
        self._show(*filter(_has_no_credential, _matching("/etc", ["gitconfig"])))

    def shows_some_of(self, folder: str) -> bool:
        real = os.path.realpath(folder)
        return self._shows(real) or self._shows(f"{real}/bin")

    def _add_version_manager(self, root: str) -> None:
        self._show(*_matching(root, (*_VERSION_MANAGER, *_MANAGER_PARTS)))
        user = self._user
        names = [*user["PYENV_VERSION"].split(":"), *os.fsdecode(_start(f"{root}/version")).split()]
        chosen = [f"{root}/versions/{name}" for name in names]
        chosen += [user["VIRTUAL_ENV"], user["CONDA_PREFIX"]]
        chosen += map(os.path.dirname, user["PATH"].split(os.pathsep))
        known = _matching(root, ("versions/*/envs/*", "installs/*/*/envs/*"))
        self.environments += sorted({*map(os.path.realpath, filter(None, chosen))} & {*known})
        if os.path.isdir(f"{root}/installs"):
            self.variables["ASDF_DATA_DIR"] = self.variables["MISE_DATA_DIR"] = root
        elif (name := os.path.basename(root).lstrip(".")).endswith("env"):
            self.variables[f"{name.upper()}_ROOT"] = root

    def _add_prefix(self, folder: str) -> None:
        """Show the libraries beside a `bin` folder, unless they are someone's checkout."""
        prefix, name = os.path.split(folder)
        if name not in ("bin", "sbin") or self._plantable(prefix):
            return
        if found := system.virtualenv_paths(prefix, self._plantable):
            self._show(*found)
        elif _matching(prefix, _WHOLE) and not self._holds_private(prefix):
            self._show(prefix)
        elif prefix in self._personal:
            self._show(*_matching(prefix, ("lib/node_modules", "lib/python3*", "lib/*.so*")))
        elif not os.path.lexists(f"{prefix}/.git") or os.path.isdir(f"{prefix}/Cellar"):
            self._show(*_matching(prefix, (*_PARTS, *_MORE_PARTS)))

    def _add_program(self, program: str) -> None:
        """Show where a link leads, as those of pipx, uv and npm do, and a script's interpreter."""
        for path in filter(None, (program, _interpreter(program))):
            if path == program and not os.path.islink(path):
                continue
            *links, real = route(path)
            if any(map(self._plantable, (*links, real))) or not _is_program(real):
                continue
            if not all(map(self._shows, (*links, real))):
                packages, inside, _ = real.partition("/node_modules/")
                for step in (*links, real):
                    self._add_prefix(os.path.dirname(step))
                self._show(*links, f"{packages}/node_modules" if inside else real)

    def _name(self, variable: str, default: str, *parts: str) -> None:
        real = os.path.realpath(written := self._user.get(variable) or default)
        for steps in map(route, _matching(written, parts)):
            self.variables[variable] = real
            if not any(map(self._plantable, steps)):
                self._show(*steps)

    def _show(self, *paths: str) -> None:
        self.software += [p for p in paths if not self._shows(p) and not self._holds_private(p)]

    def _shows(self, path: str) -> bool:
        shown = (*system.system_paths(), *self.software)
        return any(below(path, folder) is not None for folder in shown)

    def _holds_private(self, folder: str) -> bool:
        return any(below(place, folder) is not None for place in self._private)


def _matching(folder: str, patterns: "tuple[str, ...] | list[str]") -> list[str]:
    found = (name for pattern in patterns for name in sorted(glob(pattern, root_dir=folder)))
    return [os.path.normpath(f"{folder}/{name}") for name in found]


def _entries(folder: str) -> tuple[list[str], bool]:
    """The programs in `folder`, and whether it also holds files that are not programs."""
    paths = [f"{folder}/{name}" for name in _names(folder) if name != "__pycache__"]
    programs = list(filter(_is_program, paths))
    others = set(paths).difference(programs)
    return programs, not all(map(os.path.islink, others))


def _names(folder: str) -> Iterator[str]:
    with suppress(OSError):
        yield from sorted(os.listdir(folder))


def _is_program(path: str) -> bool:
    executable = os.path.isfile(path) and os.access(path, os.X_OK)
    return executable and not is_secret(os.path.basename(path))


def _interpreter(program: str) -> str | None:
    # Installers write the second form when the path is too long for the first.
    found = re.match(
        rb"""#!/bin/sh\n'''exec' ['"]?(/[^'"\n]+?)['"]? "|#! ?(/\S+)""", _start(program)
    )
    return os.fsdecode(found[1] or found[2]) if found else None


def _has_no_credential(path: str) -> bool:
    return not _CREDENTIAL.search(_start(path, 2**20))


def _start(path: str, size: int = 1024) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""
