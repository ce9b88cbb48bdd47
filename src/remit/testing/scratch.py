"""Keeping an eval away from the user's journal and from the real workspace."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from remit.core.errors import RemitError
from remit.fleet.values import Fleet
from remit.fs.folders import remove_tree
from remit.tools.trees import TreeEntry, walk

MOST_ENTRIES = 100_000
MOST_BYTES = 2 * 10**9


class Scratch:
    """Real folders keep their layout below `folder`, so that rules bind as they do outside."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copied: list[Path] = []

    def mirror(self, real: Path) -> Path:
        return self.folder.joinpath("tree", *real.resolve().parts[1:])

    def workspace(self, fleet: Fleet) -> Path:
        return self.mirror(fleet.workspace) if fleet.workspace else self.folder / "workspace"

    def moved(self, fleet: Fleet) -> Fleet:
        """`fleet` with every workspace in here. Nothing is made or copied."""
        agents = {
            name: replace(agent, workspace=agent.workspace and self.mirror(agent.workspace))
            for name, agent in fleet.agents.items()
        }
        return replace(
            fleet,
            agents=agents,
            workspace=self.workspace(fleet),
            protected=(*fleet.protected, *map(self.mirror, fleet.protected)),
            projects=(*fleet.projects, *map(self.mirror, fleet.projects)),
        )

    def copy(self, real: Path) -> None:
        """Copy `real` to its mirror, once. Links stay links, and special files are left out."""
        real = real.resolve()
        if not real.is_dir():
            raise RemitError(f"the workspace {real} is not a folder; name one that exists")
        if any(map(real.is_relative_to, self._copied)):
            return
        target = self.mirror(real)
        entries = _listed(real, skip=[self.folder, *self._copied])
        target.mkdir(parents=True, exist_ok=True)
        for entry in entries:
            if entry.is_folder:
                (target / entry.path).mkdir(exist_ok=True)
            elif entry.is_link or os.access(real / entry.path, os.R_OK):
                shutil.copy2(real / entry.path, target / entry.path, follow_symlinks=False)
        self._copied.append(real)


def _listed(real: Path, skip: list[Path]) -> list[TreeEntry]:
    entries, size = list[TreeEntry](), 0
    for entry in walk(str(real), lambda folder: real / folder.path not in skip):
        entries.append(entry)
        size += entry.status.st_size
        if len(entries) > MOST_ENTRIES or size > MOST_BYTES:
            raise RemitError(
                f"the workspace {real} is too large to copy for an eval (over {MOST_ENTRIES:,} "
                f"files or {MOST_BYTES // 10**9} GB); pass a small folder as workspace="
            )
    return entries


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    """Within the block, the journal and all of Remit's state lie in the scratch folder."""
    folder = Path(tempfile.mkdtemp(prefix="remit-eval-")).resolve()
    try:
        with environment(REMIT_HOME=str(folder / "state"), REMIT_DATABASE_URL=""):
            yield Scratch(folder)
    finally:
        remove_tree(str(folder))


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set variables for the block, and afterwards put back only those."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
