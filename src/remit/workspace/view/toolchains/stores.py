"""Where the user's package managers keep what they have downloaded."""

import os
import shutil
from contextlib import suppress
from functools import lru_cache
from typing import cast

from remit.core.errors import RemitError
from remit.egress.package_settings import (
    PACKAGE_MANAGERS,
    Cache,
    files_of,
    located,
    read_file,
    read_variables,
)
from remit.policy.decision import Policy
from remit.policy.patterns import below

_READ_BY_PNPM = [manager for manager in PACKAGE_MANAGERS if manager.name in ("npm", "pnpm")]
PNPM = cast(Cache, _READ_BY_PNPM[1].cache)


def folder_of(cache: Cache, home: str) -> str:
    return next(filter(None, (located(each, home, os.environ) for each in cache.folders)))


@lru_cache(maxsize=64)
def pnpm_store(policy: Policy) -> str | None:
    """The store that the user's pnpm uses in the workspace, if pnpm may be used there.

    `node_modules` records this path, and pnpm installs everything again if it is given another.
    """
    home, folder = policy.places.home, policy.places.workspace
    if not (os.path.exists(f"{folder}/pnpm-lock.yaml") or shutil.which("pnpm")):
        return None
    settings: dict[str, str] = {}
    for manager in _READ_BY_PNPM:
        for file in files_of(manager, home, os.environ):
            with suppress(RemitError):
                settings |= {} if is_agents(policy, file) else read_file(manager, file)
        settings |= read_variables(manager, os.environ)
    if named := located(settings.get("store-dir", ""), home, {}):
        return os.path.normpath(named)
    # On another file system than the home folder's, it makes a store as high up there as it can.
    while not os.path.isdir(own := os.path.join(folder, ".pnpm-store")) and folder != "/":
        folder = os.path.dirname(folder)
    return own if os.path.isdir(own) else folder_of(PNPM, home)


def is_agents(policy: Policy, path: str) -> bool:
    """Whether an agent could have put `path` there, or made it lead elsewhere."""
    paths = (path, os.path.realpath(path))
    return any(below(p, policy.places.workspace) or policy.writable.allows(p) for p in paths)
