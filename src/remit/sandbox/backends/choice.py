"""Choosing a backend: the first that passes its canary and can enforce the profile."""

import asyncio
import os
import re
import shutil
import subprocess
from functools import cache
from importlib import import_module
from typing import NamedTuple

from remit.sandbox.backends import canary
from remit.sandbox.errors import SandboxError
from remit.sandbox.host.processes import Launcher
from remit.sandbox.profile import Bounds, Launch, Profile

# In order of preference, each with the program that it needs.
PROGRAMS = {"bubblewrap": "bwrap", "landlock": None, "seatbelt": "/usr/bin/sandbox-exec"}
_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S"}
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"


class Backend(NamedTuple):
    """`flaw` says why it does not work here, and `fix` what to do about that."""

    name: str
    program: str = ""
    flaw: str | None = None
    fix: str = ""

    def launch(self, profile: Profile, bounds: Bounds) -> Launch:
        options = _options(self.program) if self.name == "bubblewrap" else frozenset()
        return Launch(self.name, profile, bounds, self.program, options=options)

    def refusal(self, profile: Profile) -> str | None:
        return self.flaw or import_module(f"remit.sandbox.backends.{self.name}").refusal(profile)


class NoBackend(SandboxError):
    pass


# A backend that has passed stays proven for the life of this process.
_proven: set[Backend] = set()


@cache
def _options(program: str) -> frozenset[str]:
    """Distributions add options to old releases, so the version does not tell."""
    said = subprocess.run([program, "--help"], capture_output=True, env={}).stdout
    return frozenset(re.findall(r"--[a-z-]+", said.decode(errors="replace")))


def wanted(name: str) -> list[str]:
    """The backends to try, if the user has named one or none."""
    if name and name not in PROGRAMS:
        raise SandboxError(
            f"REMIT_SANDBOX is '{name}'; unset it, or set it to one of {', '.join(PROGRAMS)}"
        )
    return [name] if name else list(PROGRAMS)


class Backends:
    def __init__(self, launcher: Launcher, named: str) -> None:
        self._launcher, self._named = launcher, named
        self._examined: dict[str, Backend] = {}
        self._examining = asyncio.Lock()

    async def choose(self, profile: Profile) -> Backend:
        reasons = []
        for name in wanted(self._named):
            backend = await self.examine(name)
            if not (reason := backend.refusal(profile)):
                return backend
            reasons.append(f"{name}: {reason}" + (f"; {backend.fix}" if backend.fix else ""))
        raise NoBackend("\n".join(f"  {reason}" for reason in reasons))

    async def examine(self, name: str) -> Backend:
        async with self._examining:
            if name not in self._examined:
                self._examined[name] = await self._tested(name)
            return self._examined[name]

    async def _tested(self, name: str) -> Backend:
        if obstacle := import_module(f"remit.sandbox.backends.{name}").obstacle():
            return Backend(name, "", *obstacle)
        needed = PROGRAMS[name]
        if (program := needed and shutil.which(needed)) is None and needed:
            return Backend(name, "", f"{needed} is not installed", _install(name))
        backend = Backend(name, os.path.abspath(program) if program else "")
        if backend not in _proven:
            if flaw := await canary.flaw(self._launcher, backend.launch):
                return backend._replace(flaw=flaw, fix=fix_for(flaw))
            _proven.add(backend)
        return backend


def fix_for(flaw: str) -> str:
    if "Unknown option" in flaw:
        return f"update it to 0.6 or later: {_install('bubblewrap')}"
    if "bwrap:" not in flaw:
        return ""
    if _setting(_APPARMOR) == "1":
        return (
            "AppArmor denies it user namespaces; give it a profile, or allow them for all with: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return "containers deny namespaces by default; Landlock works there"
    return "allow user namespaces: sudo sysctl user.max_user_namespaces=15000"


def _install(package: str) -> str:
    manager = next(filter(shutil.which, _INSTALLERS), "apt-get")
    return f"sudo {manager} {_INSTALLERS[manager]} {package}"


def _setting(path: str) -> str:
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""
