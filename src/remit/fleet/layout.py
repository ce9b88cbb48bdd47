"""Which files make up the fleet at a path."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from remit.fleet.findings import Findings, Invalid, position
from remit.fleet.syntax.files import FoundFiles, list_files, read_text, real
from remit.fleet.syntax.frontmatter import find_frontmatter

CONFIG = "remit.toml"
LOCK = "remit.lock"
SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_OWN = ("agents", "tools", "evals", CONFIG, LOCK, ".claude", *SETTINGS)
_NEVER_AGENTS = ("node_modules", "__pycache__", "site-packages")


@dataclass(frozen=True)
class Layout:
    """`folder` holds remit.toml, and `source` is the file or folder that the agents come from.

    `partial` means that `source` is only some of the agents that remit.toml speaks of. `given`
    is the path as it was named.
    """

    folder: Path
    source: Path
    files: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()
    partial: bool = False
    given: Path | None = None

    @property
    def name(self) -> str:
        return self.source.stem if self.partial else self.folder.name

    @property
    def is_project(self) -> bool:
        """Whether the agents are those of a Claude Code project, in its `.claude/agents/`."""
        return self.source.is_relative_to(self.folder / ".claude" / "agents")

    @property
    def is_adoptable(self) -> bool:
        """Whether it is a whole project that has no remit.toml yet."""
        return self.is_project and not self.partial and not os.path.lexists(self.folder / CONFIG)

    @property
    def skills(self) -> Path:
        """The folder of the skills, beside that of the agents."""
        return self.folder / (".claude/skills" if self.is_project else "skills")

    def tool_folders(self, place: Path) -> list[Path]:
        """The `tools/` folders that the agents in `place` see, whether or not they exist."""
        above = place.parents[: max(0, len(place.parts) - len(self.folder.parts))]
        return [folder / "tools" for folder in (place, *above)]

    @property
    def protected(self) -> list[Path]:
        # A folder of agent files is protected whole, since a file added anywhere in it would become
        # an agent.
        own = [self.source, *(self.folder / name for name in _OWN), *self.links]
        return own + (self.tool_folders(self.source.parent) if self.partial else [])


def find_layout(path: Path, findings: Findings) -> Layout:
    return replace(_layout(path, findings), given=path)


def _layout(path: Path, findings: Findings) -> Layout:
    path = Path(os.path.expanduser(path)).absolute()
    # The last name stays as it is: a linked `agents` folder belongs to the fleet that links it.
    path = real(path) if path.name == ".." else real(path.parent) / path.name
    if not os.path.lexists(path):
        fix = "name a fleet's folder or an agent file"
        raise Invalid("no-fleet", position(path, 0), "there is no such file or folder", fix)
    if not os.path.isdir(path) and path.name != CONFIG:
        return Layout(_owner(_home(path.parent)), path, (path,), partial=True)
    if path.name == ".claude":
        return _listed(path.parent, path / "agents", findings)
    folder = path.parent if path.name == CONFIG else path
    sources = list(filter(os.path.isdir, _sources(folder)))
    # A project's `agents` folder often holds source code. If it has no agent file, use the next
    # candidate.
    if len(sources) > 1 and not _holds_agents(_listed(folder, sources[0], Findings())):
        del sources[0]
    if sources:
        return _listed(folder, sources[0], findings)
    return _listed(_home(folder), folder, findings)


def folders_between(folder: Path, files: Iterable[Path]) -> list[Path]:
    """The folders below `folder` that hold any of `files`, at any depth."""
    above = {place for file in files for place in file.parents}
    return sorted(place for place in above if folder in place.parents)


def stands_alone(folder: Path) -> bool:
    """Whether naming `folder` reads its own settings, and not those of a fleet around it."""
    home = folder if any(map(os.path.isdir, _sources(folder))) else _home(folder)
    return folder.name != ".claude" and _owner(home) == folder


def _home(folder: Path) -> Path:
    """The fleet that `folder` is part of. Its rules apply even if only that part is named."""
    for place in (folder, *folder.parents):
        if place == folder and os.path.lexists(place / CONFIG):
            break
        if place.name == "agents":
            if place.parent.name == ".claude":
                return place.parent.parent
            near = place == folder or os.path.isdir(place.parent / "tools")
            marks = (CONFIG, LOCK, *SETTINGS)
            if near or any(os.path.lexists(place.parent / name) for name in marks):
                return place.parent
    return folder


def _owner(folder: Path) -> Path:
    """The enclosing fleet if `folder` lies among its agents, and otherwise `folder` itself."""
    for place in (folder, *folder.parents):
        if any(os.path.lexists(place / name) for name in (CONFIG, LOCK)):
            return place if any(map(folder.is_relative_to, _sources(place))) else folder
    return folder


def _holds_agents(layout: Layout) -> bool:
    try:
        return any(find_frontmatter(read_text(file), position(file)) for file in layout.files)
    except Invalid:
        return True


def _sources(folder: Path) -> tuple[Path, Path]:
    return folder / "agents", folder / ".claude" / "agents"


def _listed(folder: Path, source: Path, findings: Findings) -> Layout:
    def enters(path: Path) -> bool:
        if path.name in ("commands", "skills", "evals"):
            # Next to an agents/ folder, the Markdown files in these folders have frontmatter but
            # are not agents.
            marks = ("agents", ".claude-plugin", CONFIG)
            return not any(os.path.exists(path.parent / mark) for mark in marks)
        hidden = path.name.startswith(".") and path.name != ".claude"
        return not hidden and path.name not in _NEVER_AGENTS

    found = (
        list_files(source, ".md", enters, findings) if os.path.isdir(source) else FoundFiles([], [])
    )
    files = tuple(file for file in found.files if file.name != "SKILL.md")
    folder = _owner(folder)
    partial = source not in (folder, *_sources(folder))
    return Layout(folder, source, files, tuple(found.links), partial)
