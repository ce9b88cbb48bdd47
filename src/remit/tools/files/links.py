"""The names by which a path reaches its file, each of which is judged."""

import os
from collections.abc import Sequence

from remit.fs.links import follow, normal
from remit.policy.paths import Places
from remit.policy.patterns import below, fold
from remit.tools.files.opening import mode_at, place_of
from remit.workspace.stage.layers import Layer, listing


def route(path: str, places: Places, layers: Sequence[Layer] = ()) -> list[str]:
    """The absolute, normal `path`, then what each link turns it into. The target comes last.

    Because the first denial is the one reported, it names nothing beyond a denied link. For a
    loop the last path still holds a link, and so cannot be opened.
    """
    start = _canonical(path, places)
    hops, end = follow(start, lambda here: os.readlink(place_of(here, layers)))
    stops = [start, *(_canonical(hop.then, places) for hop in hops)]
    if end is None:
        return stops
    stops.append(end)
    end = _as_spelt(end, places, layers)
    return [*(stop for stop in dict.fromkeys(stops) if stop != end), end]


def _as_spelt(path: str, places: Places, layers: Sequence[Layer]) -> str:
    """A path of the workspace as its folders spell it. Where case is ignored, others work too."""
    if not (names := below(path, places.workspace)):
        return path
    spelt = places.workspace.rstrip("/")
    for name in names:
        other = name.swapcase() if name.isascii() else name
        if mode_at(f"{spelt}/{other}", layers) and mode_at(f"{spelt}/{name}", layers):
            known = listing(layers, spelt)
            alike = (each for each in known if fold(each) == fold(name))
            name = name if name in known else next(alike, name)
        spelt += f"/{name}"
    return spelt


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
