"""Finding the agent files of projects, plugins and collections."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from remit.claude_code.reading.frontmatter import Definition, read_definition
from remit.fleet.findings import Findings
from remit.fleet.layout import Layout, find_layout, folders_between
from remit.fleet.syntax.documents import read_json
from remit.fleet.syntax.files import list_files, real

PLUGIN_MARK = ".claude-plugin"
# A loose file could be installed in a project or in a plugin, so it is given whichever grants more.
Home: TypeAlias = Literal["project", "plugin", "loose"]


class AgentFolder(NamedTuple):
    """`project` holds the settings. Two agents of one name clash only within one `top` folder."""

    home: Home
    project: Path
    top: Path


def definitions(
    layout: Layout, path: Path, findings: Findings
) -> Iterator[tuple[Definition, AgentFolder]]:
    for file, place in _files(layout, path, findings).items():
        with findings.guard():
            found = read_definition(file)
            # Elsewhere in a collection, a file with neither key is taken for an ordinary page and
            # not an agent.
            meant = "agents" in file.parts or found.file.keys.keys() & {"name", "tools"}
            if place.home == "plugin" or (meant and found.state != "plain"):
                yield found, place


def place_of(folder: Path, project: Path) -> AgentFolder:
    tops = [place for place in (folder, *folder.parents) if place.name == "agents"]
    for top in tops:
        if top.parent.name == ".claude":
            return AgentFolder("project", top.parent.parent, top)
        if os.path.isdir(top.parent / PLUGIN_MARK):
            return AgentFolder("plugin", project, top)
    return AgentFolder(
        "loose", project, folder if not tops or tops[0] == project / "agents" else tops[0]
    )


def _files(layout: Layout, path: Path, findings: Findings) -> dict[Path, AgentFolder]:
    folder, files = layout.folder, list(layout.files)
    whole = real(path) == real(folder)
    # Remit reads one folder of a fleet. A repository may hold a project's agents and plugins too.
    if whole and layout.source != folder and os.path.isdir(folder / "plugins"):
        files += find_layout(folder / "plugins", findings).files
    placed = cache(lambda parent: place_of(parent, folder))
    found = {file: placed(file.parent) for file in files}
    asked = folder if whole else layout.source
    for owner in (folder, *folders_between(folder, files)):
        sources = [
            (owner / ".claude" / "agents", AgentFolder("project", owner, owner / ".claude/agents"))
        ]
        if os.path.isdir(owner / PLUGIN_MARK):
            plugin = AgentFolder("plugin", folder, owner / "agents")
            sources += [(each, plugin) for each in (plugin.top, *_in_manifest(owner, findings))]
        for source, place in sources:
            listed = _markdown(source, findings)
            found |= {file: place for file in listed if file.is_relative_to(asked)}
    return found


def _in_manifest(plugin: Path, findings: Findings) -> list[Path]:
    if os.path.lexists(manifest := plugin / PLUGIN_MARK / "plugin.json"):
        with findings.guard():
            if value := read_json(manifest).entries().get("agents"):
                return [Path(os.path.normpath(plugin / each)) for each in value.texts()]
    return []


def _markdown(source: Path, findings: Findings) -> list[Path]:
    """Claude Code loads hidden files and folders too."""
    if not os.path.isdir(source):
        return [source] if os.path.isfile(source) else []
    folders = [source]

    def enters(folder: Path) -> bool:
        folders.append(folder)
        return True

    files = list_files(source, ".md", enters, findings).files
    return files + sorted(file for folder in folders for file in folder.glob(".*.[mM][dD]"))
