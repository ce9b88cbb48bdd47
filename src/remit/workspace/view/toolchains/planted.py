"""Finding an agent's own work among the programs that a rule could name."""

import os
from collections.abc import Iterator, Sequence
from glob import glob

from remit.fs.links import route
from remit.workspace.changes.programs import IN_NODE_MODULES, Programs
from remit.workspace.stage.layers import Layer, locate, names_in


def planted(folder: str, programs: Programs, layers: Sequence[Layer]) -> str | None:
    """An agent's file among the programs of `folder`, on the way to one, or in their packages.

    `programs` knows the real files, and all that `layers` hold is an agent's.
    """
    return next(filter(None, _found(folder, programs, layers)), None)


def _found(folder: str, programs: Programs, layers: Sequence[Layer]) -> Iterator[str | None]:
    prefix = os.path.dirname(folder)
    routes = (step for name in names_in(folder) for step in route(f"{folder}/{name}"))
    packages = [f"{prefix}/{name}" for name in glob("lib/*/site-packages", root_dir=prefix)]
    suspects = [folder, *packages, f"{prefix}/pyvenv.cfg", *dict.fromkeys(routes)]
    if folder.endswith("/node_modules/.bin"):
        packages.append(prefix)
        for layer in layers:
            names = filter(IN_NODE_MODULES.match, names_in(layer.file(prefix)))
            suspects += (f"{prefix}/{name}" for name in names)
    yield from map(programs.agents_in, (folder, *packages))
    yield from (path for path in suspects if locate(layers, path) != path)
    yield from filter(programs.is_agents, suspects)
