"""The project's own programs: its virtualenv and `node_modules/.bin`."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from remit.core.repository import enclosing
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.sandbox import system
from remit.workspace.changes import Store
from remit.workspace.changes.programs import VERSION_FILE
from remit.workspace.view.toolchains.installed import plantable, users_toolchain

_VIRTUALENVS = (".venv", "venv", "env")
_NODE_PROGRAMS = "node_modules/.bin"


def project_folders(reading: PathPolicy) -> list[str]:
    """Folders for PATH that the rules show. A monorepo may keep them above the workspace."""
    workspace = reading.places.workspace
    listed = (os.path.normpath(folder) for folder in os.get_exec_path())
    found = [folder for folder in listed if below(folder, workspace)]
    for level in _levels(reading):
        found += [f"{level}/{name}/bin" for name in _VIRTUALENVS if _is_virtualenv(level, name)]
        found.append(f"{level}/{_NODE_PROGRAMS}")
    return [
        folder
        for folder in dict.fromkeys(found)
        if os.path.isdir(folder)
        and os.path.realpath(folder) == folder
        and (not below(folder, workspace) or reading.allows(folder, folder=True))
    ]


def project_software(reading: PathPolicy, writable: PathPolicy) -> list[str]:
    """What the programs of `project_folders` need, besides the workspace."""
    found = []
    for folder in project_folders(reading):
        found += system.virtualenv_paths(folder, partial(plantable, writable))
        if folder.endswith(_NODE_PROGRAMS) and not below(folder, reading.places.workspace):
            found.append(os.path.dirname(folder))
    return [*found, *_chosen_with_pyenv(writable)]


def _chosen_with_pyenv(writable: PathPolicy) -> list[str]:
    """The nearest `.python-version` if it is above the workspace, and the environments it names.

    One that an agent has written opens none, or it could name that of another project.
    """
    if not (root := users_toolchain(writable).variables.get("PYENV_ROOT")):
        return []
    workspace = Path(writable.places.workspace)
    files = (f"{folder}/{VERSION_FILE}" for folder in (workspace, *workspace.parents))
    file = next(filter(os.path.isfile, files), None)
    if not file or Store(writable.places.state).programs.is_agents(file):
        return []
    found = [] if below(file, str(workspace)) else [file]
    with suppress(OSError, ValueError), open(file) as names:
        chosen = (os.path.realpath(f"{root}/versions/{name}") for name in names.read(1024).split())
        found += (path for path in chosen if (below(path, root) or [])[2:-1] == ["envs"])
    return found


def _levels(reading: PathPolicy) -> list[str]:
    """The workspace, and if all of it may be read, the folders above it in its repository."""
    levels = [workspace := reading.places.workspace]
    repository = enclosing(workspace) if reading.allows(workspace, folder=True) else None
    while repository and repository.top != reading.places.home and levels[-1] != repository.top:
        levels.append(os.path.dirname(levels[-1]))
    return levels


def _is_virtualenv(folder: str, name: str) -> bool:
    return os.path.isfile(f"{folder}/{name}/pyvenv.cfg")
