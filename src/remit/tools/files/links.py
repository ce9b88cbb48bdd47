"""The names by which a path reaches its file, each of which is judged."""

import os
from collections.abc import Sequence

from remit.fs.links import follow, normal
from remit.policy.paths import Places
from remit.policy.patterns import below
from remit.tools.files.opening import place_of
from remit.workspace.stage.layers import Layer


def route(path: str, places: Places, layers: Sequence[Layer] = ()) -> list[str]:
    """The absolute, normal `path`, then what each link turns it into. The target comes last.

    Because the first denial is the one reported, it names nothing beyond a denied link. For a
    loop the last path still holds a link, and so cannot be opened.
    """
    start = _canonical(path, places)
    hops, end = follow(start, lambda here: os.readlink(place_of(here, layers)))
    stops = [start, *(_canonical(hop.then, places) for hop in hops)]
    return [*(stop for stop in dict.fromkeys(stops) if stop != end), end] if end else stops


def _canonical(path: str, places: Places) -> str:
    """`path` with any other name for the workspace, or for home, replaced by the real one."""
    if below(path, places.workspace) is not None:
        return path
    names = path.split("/")[1:]
    alias, real = path, "/"
    for count, name in enumerate(names, 1):
        real = os.path.realpath(os.path.join(real, name))
        if real in (places.workspace, places.home):
            alias = "/".join([real, *names[count:]])
        if real == places.workspace or not os.path.isdir(real):
            break
    return normal(alias)
