"""Finding an agent's own work among the programs that a rule could name."""

import os
import stat
from collections.abc import Iterator, Sequence
from glob import glob

from remit.fs.links import route
from remit.workspace.changes.programs import IN_NODE_MODULES, Programs
from remit.workspace.changes.records import Version
from remit.workspace.stage.layers import Layer, locate, mode_of, names_in

_ABSENT = Version(0, 0, 0)


def planted(folder: str, programs: Programs, layers: Sequence[Layer]) -> dict[str, Version]:
    """Agents' files among the programs of `folder`, on the way to one, or in their packages, less
    those that a person has accepted.

    `programs` knows the real files, and all that `layers` hold is an agent's.
    """
    prefix, accepted = os.path.dirname(folder), programs.accepted(folder)
    routes = (step for name in names_in(folder) for step in route(f"{folder}/{name}"))
    named = [f"{prefix}/pyvenv.cfg", *dict.fromkeys(routes)]
    homes = [folder, *(f"{prefix}/{n}" for n in glob("lib/*/site-packages", root_dir=prefix))]
    tops = [*homes]
    if folder.endswith("/node_modules/.bin"):
        homes.append(prefix)
        names = (name for layer in layers for name in names_in(layer.file(prefix)))
        tops += (f"{prefix}/{name}" for name in filter(IN_NODE_MODULES.match, names))
    for home in homes:
        named += (p for p, left in programs.noted_in(home).items() if accepted.get(p) != left[:1])
    found = {path for path in named if programs.is_agents(path)}
    found.update(path for path in named if locate(layers, path) != path and path not in tops)
    found.update(path for layer in layers for top in tops for path in _on_layer(layer, top))
    versions = ((path, _version(locate(layers, path))) for path in sorted(found))
    return {path: version for path, version in versions if accepted.get(path) != [[*version]]}


def _on_layer(layer: Layer, path: str) -> Iterator[str]:
    """What a layer puts or deletes at `path` and below it, other than folders."""
    if (effect := layer.effect(path)) == "passes":
        return
    if effect == "deletes" or not stat.S_ISDIR(mode_of(layer.file(path))):
        yield path
    else:
        for name in {*names_in(layer.file(path)), *names_in(layer.former(path))}:
            yield from _on_layer(layer, f"{path}/{name}")


def _version(place: str | None) -> Version:
    try:
        return Version.of(os.lstat(place)) if place else _ABSENT
    except OSError:
        return _ABSENT
